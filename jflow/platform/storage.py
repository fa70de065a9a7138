"""The one way to files, whether they are on this machine or at an address such as `s3://`.

The functions take what `paths.as_path` gives, and raise OSError as their namesakes in `os` do. Use
them within `paths.file_errors`. A remote file's folder need not exist before the file does.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import shutil
import stat as modes
import tempfile
from collections.abc import Iterator
from typing import BinaryIO, Literal, cast

from jflow.platform.paths import (
    FileStatistics,
    absolute,
    file_errors,
    is_remote,
    lies_in,
    temporary_suffix,
)
from jflow.platform.remote import operations as remote
from jflow.platform.remote.connections import failure
from jflow.platform.remote.reading import Reader
from jflow.platform.remote.writing import Writer

_BLOCK_BYTES = 1 << 16


def open_file(path: str, mode: Literal["rb", "wb", "ab"] = "rb", buffering: int = -1) -> BinaryIO:
    """Open a file. A remote one is fetched as it is read, and uploaded by `flush` and `close`."""
    if not is_remote(path):
        return cast(BinaryIO, open(path, mode, buffering))
    if mode == "rb":
        return io.BufferedReader(Reader(path), _BLOCK_BYTES)
    return cast(BinaryIO, Writer(path, appends=mode == "ab"))


def stat(path: str) -> FileStatistics:
    if is_remote(path):
        return remote.stat(path)
    found = os.stat(path)
    return FileStatistics(found.st_size, found.st_mtime_ns, modes.S_ISDIR(found.st_mode))


def _remote_kind(path: str) -> str | None:
    # These questions never fail for a local path, so callers ask them outside `file_errors`.
    with file_errors(path):
        return remote.kind(path)


def exists(path: str) -> bool:
    return _remote_kind(path) is not None if is_remote(path) else os.path.exists(path)


def lexists(path: str) -> bool:
    return exists(path) if is_remote(path) else os.path.lexists(path)


def isdir(path: str) -> bool:
    return _remote_kind(path) == "directory" if is_remote(path) else os.path.isdir(path)


def isfile(path: str) -> bool:
    return _remote_kind(path) == "file" if is_remote(path) else os.path.isfile(path)


def listdir(path: str) -> list[str]:
    return list(remote.entries(path)) if is_remote(path) else os.listdir(path)


def entries(path: str) -> dict[str, bool]:
    """Give each name in a folder, and whether it is that of a folder."""
    if is_remote(path):
        return remote.entries(path)
    return {name: os.path.isdir(os.path.join(path, name)) for name in os.listdir(path)}


def mkdir(path: str) -> None:
    (remote.makedirs if is_remote(path) else os.mkdir)(path)


def makedirs(path: str) -> None:
    if is_remote(path):
        remote.makedirs(path)
    elif path and not os.path.exists(path):
        os.makedirs(path, exist_ok=True)


def remove(path: str) -> None:
    (remote.remove if is_remote(path) else os.remove)(path)


def rmdir(path: str) -> None:
    (remote.rmdir if is_remote(path) else os.rmdir)(path)


def rmtree(path: str) -> None:
    if is_remote(path):
        remote.rmtree(path)
    elif os.path.islink(path):
        os.remove(path)
    else:
        shutil.rmtree(path)


@contextlib.contextmanager
def staging(path: str) -> Iterator[str]:
    """Give a local name. If the block succeeds, the file written there appears whole at `path`."""
    if is_remote(path):
        with tempfile.TemporaryDirectory(prefix="jflow-") as folder:
            local = os.path.join(folder, "upload")
            yield local
            remote.upload(local, path)
        return
    local = path + temporary_suffix()
    try:
        yield local
        os.replace(local, path)
    finally:
        if os.path.lexists(local):
            os.remove(local)


def _share_server(source: str, path: str) -> bool:
    return is_remote(source) and is_remote(path) and remote.share_server(source, path)


def copy(source: str, path: str) -> None:
    if not (is_remote(source) or is_remote(path)):
        shutil.copyfile(source, path)
    elif stat(source).is_directory:
        raise failure(errno.EISDIR, source)
    elif not is_remote(source):
        remote.upload(source, path)
    elif _share_server(source, path):
        if absolute(source) != absolute(path):
            remote.copy(source, path)
    else:
        with staging(path) as local, open_file(source) as original, open(local, "wb") as file:
            shutil.copyfileobj(original, file)


def replace(source: str, path: str) -> None:
    """Rename a file or a folder. An object store copies, and removes once all is copied."""
    if not (is_remote(source) or is_remote(path)):
        os.replace(source, path)
        return
    is_folder = stat(source).is_directory
    if absolute(source) == absolute(path):
        return
    if lies_in(absolute(path), absolute(source)):
        raise failure(errno.EINVAL, path, f"It lies within {source}")
    if isdir(path) and (not is_folder or listdir(path)):
        raise failure(errno.ENOTEMPTY if is_folder else errno.EISDIR, path)
    if _share_server(source, path) and remote.renames(path):
        remote.move(source, path)
    else:
        (_copy_tree if is_folder else copy)(source, path)
        (rmtree if is_folder else remove)(source)


def _copy_tree(source: str, path: str) -> None:
    makedirs(path)
    # Folders go first: a server takes `saved_model.pb` to mean that the variables are there.
    for name, is_folder in sorted(entries(source).items(), key=lambda entry: not entry[1]):
        (_copy_tree if is_folder else copy)(os.path.join(source, name), os.path.join(path, name))
