"""`get_file`: downloads, kept in the folder where Keras keeps them."""

from __future__ import annotations

import functools
import hashlib
import os
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from jflow.layers.keras.state import keras_home
from jflow.platform.download import download

StrPath = str | os.PathLike[str]


def get_file(
    fname: StrPath,
    origin: str,
    untar: bool = False,
    md5_hash: str | None = None,
    file_hash: str | None = None,
    cache_subdir: StrPath = "datasets",
    hash_algorithm: str = "auto",
    extract: bool = False,
    archive_format: str | Sequence[str] | None = "auto",
    cache_dir: StrPath | None = None,
) -> str:
    """Give the path of a copy of `origin`, after fetching it if it is absent or has another hash.

    With `untar`, the copy is `fname` + ".tar.gz", and the path is that of `fname` within it.
    """
    if file_hash is None and md5_hash is not None:
        file_hash, hash_algorithm = md5_hash, "md5"
    name = os.fspath(fname) + ".tar.gz" * untar
    folder = cache_folder(name, cache_subdir, cache_dir)
    path, wanted = os.path.join(folder, name), os.path.join(folder, fname)
    is_fresh = not os.path.exists(path) or not validate_file(path, file_hash, hash_algorithm)
    if is_fresh:
        download(origin, path, functools.partial(_check, file_hash, hash_algorithm))
    if untar and (is_fresh or not os.path.exists(wanted)):
        _extract(path, folder, "tar")
    elif extract and not untar:
        _extract(path, folder, archive_format)
    return wanted


def cache_folder(name: str, subdir: StrPath = "datasets", root: StrPath | None = None) -> str:
    """Give the folder for a file: the usual one, unless it lacks the file and cannot be written."""
    folder = os.path.join(os.path.expanduser(keras_home() if root is None else root), subdir)
    nearest = next(path for path in Path(folder, name).absolute().parents if path.exists())
    if os.path.exists(os.path.join(folder, name)) or os.access(nearest, os.W_OK):
        return folder
    spare = Path(tempfile.gettempdir(), ".keras")
    spare.mkdir(0o700, exist_ok=True)
    # Data sets are pickles, so whoever can write them can run code.
    if spare.lstat().st_uid != os.getuid():
        raise PermissionError(
            f"Cannot write to {folder}, and {spare} belongs to another user. "
            "Set KERAS_HOME to a folder of your own."
        )
    return os.path.join(spare, subdir)


def validate_file(
    fpath: StrPath, file_hash: str | None, algorithm: str = "auto", chunk_size: int = 65535
) -> bool:
    if file_hash is None:
        return True
    is_sha256 = algorithm == "sha256" or (algorithm == "auto" and len(file_hash) == 64)
    with open(fpath, "rb") as file:
        digest = hashlib.file_digest(file, "sha256" if is_sha256 else "md5")
    return digest.hexdigest() == file_hash.lower()


def _check(file_hash: str | None, algorithm: str, path: Path) -> None:
    if not validate_file(path, file_hash, algorithm):
        raise ValueError(f"its hash is not {file_hash}, so it is damaged or has been replaced.")


def _extract(path: str, folder: str, archive_format: str | Sequence[str] | None) -> None:
    """Unpack an archive, if it is one. Nothing appears in `folder` until it has all been read."""
    if archive_format == "auto":
        archive_format = ["tar", "zip"]
    formats = [archive_format] if isinstance(archive_format, str) else archive_format or []
    if unknown := set(formats) - {"tar", "zip"}:
        raise ValueError(f"archive_format is 'auto', 'tar', 'zip' or None, not {unknown.pop()!r}.")
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", dir=folder) as staging:
        if "tar" in formats and tarfile.is_tarfile(path):
            try:
                with tarfile.open(path) as tar:
                    tar.extractall(staging, filter="data")
            except (tarfile.TarError, EOFError) as error:
                raise tarfile.TarError(f"Cannot unpack {path}: {error}") from error
        elif "zip" in formats and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                archive.extractall(staging)
        _merge(Path(staging), Path(folder))


def _merge(source: Path, folder: Path) -> None:
    for entry in source.iterdir():
        target = folder / entry.name
        if entry.is_dir() and not entry.is_symlink() and target.is_dir():
            _merge(entry, target)
        else:
            entry.replace(target)
