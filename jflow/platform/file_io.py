"""The functions of `tf.io.gfile`, then the same under the parameter names of `tf.gfile`."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import uuid
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from jflow.graph import errors
from jflow.platform import storage
from jflow.platform.gfile import GFile
from jflow.platform.paths import FileStatistics, as_path, file_errors, is_remote

Walk = Iterator[tuple[str, list[str], list[str]]]

_WILDCARD = re.compile(r"[*?[\\]")


def exists(path: Any) -> bool:
    """Say whether anything, file or directory, is at a local or remote path."""
    return storage.exists(as_path(path))


def isdir(path: Any) -> bool:
    return storage.isdir(as_path(path))


def stat(path: Any) -> FileStatistics:
    with file_errors(path) as given:
        return storage.stat(given)


@contextlib.contextmanager
def _listing(path: Any) -> Iterator[str]:
    with file_errors(path) as folder:
        try:
            yield folder
        except NotADirectoryError:
            if not storage.isfile(folder):
                raise
            message = f"{folder} is a file, not a directory."
            raise errors.NotFoundError(None, None, message) from None


def listdir(path: Any) -> list[str]:
    """List a directory in sorted order, so that a program sees the same on every machine."""
    with _listing(path) as folder:
        return sorted(storage.listdir(folder))


def walk(top: Any, topdown: bool = True, onerror: Callable[[Any], Any] | None = None) -> Walk:
    top = os.fsdecode(top)
    try:
        with _listing(top) as path:
            entries = sorted(storage.entries(path).items())
    except errors.NotFoundError as error:
        if onerror:
            onerror(error)
        return
    folders = [name for name, is_folder in entries if is_folder]
    files = [name for name, is_folder in entries if not is_folder]
    if topdown:
        yield top, folders, files
    for folder in folders:
        yield from walk(os.path.join(top, folder), topdown, onerror)
    if not topdown:
        yield top, folders, files


def glob(pattern: Any) -> list[str]:
    """List what matches a pattern, or each of a list of them, in sorted order.

    Unlike in Python's `glob`, `*` matches hidden files, a backslash escapes a character, and it is
    an error if a local directory before the first wildcard is missing.
    """
    if not isinstance(pattern, str | bytes | os.PathLike):
        return [path for each in pattern for path in glob(each)]
    pattern = as_path(pattern)
    fixed = _WILDCARD.split(pattern, maxsplit=1)[0]
    root = os.path.dirname(fixed)
    found = [root or os.curdir]
    if not is_remote(pattern):
        stat(found[0])
    elif not is_remote(root):  # The wildcard, if there is one, is in the name of the bucket.
        return [pattern] if fixed == pattern and exists(pattern) else []
    for part in pattern[len(root) :].lstrip("/").split("/"):
        found = [
            os.path.join(folder, name)
            for folder in filter(storage.isdir, found)
            for name in _matching_names(folder, part)
        ]
    return found


def _matching_names(folder: str, part: str) -> list[str]:
    if not _WILDCARD.search(part):
        return [part] if part and storage.lexists(os.path.join(folder, part)) else []
    part = re.sub(r"\\([*?[])|\\(.)", lambda m: m[2] or f"[{m[1]}]", part.replace("[^", "[!"))
    return fnmatch.filter(listdir(folder), part)


def mkdir(path: Any) -> None:
    with file_errors(path) as folder:
        if not storage.exists(folder):
            storage.mkdir(folder)


def makedirs(path: Any) -> None:
    with file_errors(path) as folder:
        storage.makedirs(folder)


def remove(path: Any) -> None:
    with file_errors(path) as given:
        storage.remove(given)


def rmtree(path: Any) -> None:
    with file_errors(path) as folder:
        storage.rmtree(folder)


def _destination(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        message = f"{as_path(path)} already exists. Pass overwrite=True to replace it."
        raise errors.AlreadyExistsError(None, None, message)
    return as_path(path)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    with file_errors(src) as source:
        storage.copy(source, _destination(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    with file_errors(src) as source:
        storage.replace(source, _destination(dst, overwrite))


def read_file_to_string(filename: Any, binary_mode: bool = False) -> Any:
    with GFile(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Any, file_content: Any) -> None:
    with GFile(filename, "w") as file:
        file.write(file_content)


def atomic_write_string_to_file(filename: Any, contents: Any, overwrite: bool = True) -> None:
    """Write a file so that a reader sees all of the old contents or all of the new."""
    if is_remote(as_path(filename)):  # An upload is atomic.
        write_string_to_file(_destination(filename, overwrite), contents)
        return
    temporary = f"{as_path(filename)}.tmp{uuid.uuid4().hex}"
    try:
        write_string_to_file(temporary, contents)
        rename(temporary, filename, overwrite)
    finally:
        if exists(temporary):
            remove(temporary)


def _blocks(filename: Any, size: int = 1 << 24) -> Iterator[bytes]:
    with GFile(filename, "rb") as file:
        yield from iter(lambda: file.read(size), b"")


def filecmp(filename_a: Any, filename_b: Any) -> bool:
    if stat(filename_a).length != stat(filename_b).length:
        return False
    return all(a == b for a, b in zip(_blocks(filename_a), _blocks(filename_b)))


def file_crc32(filename: Any, block_size: int = 1 << 24) -> str:
    checksum = 0
    for block in _blocks(filename, block_size):
        checksum = zlib.crc32(block, checksum)
    return hex(checksum)


def file_exists(filename: Any) -> bool:
    """Say whether a file or a directory is at this path, which may be remote."""
    return exists(filename)


def is_directory(dirname: Any) -> bool:
    """Say whether a path is a directory, giving False if nothing is there."""
    return isdir(dirname)


def stat_v1(filename: Any) -> FileStatistics:
    return stat(filename)


def list_directory(dirname: Any) -> list[str]:
    return listdir(dirname)


def walk_v1(top: Any, in_order: bool = True) -> Walk:
    return walk(top, in_order)


def get_matching_files(filename: Any) -> list[str]:
    """List the paths that match a glob pattern, or any of a list of patterns."""
    return glob(filename)


def create_dir(dirname: Any) -> None:
    mkdir(dirname)


def recursive_create_dir(dirname: Any) -> None:
    """Create a directory and its missing parents; one that exists is no error."""
    makedirs(dirname)


def delete_file(filename: Any) -> None:
    """Delete one file, raising NotFoundError if there is none."""
    remove(filename)


def delete_recursively(dirname: Any) -> None:
    """Delete a directory and all that it holds, raising NotFoundError if there is none."""
    rmtree(dirname)


def copy_v1(oldpath: Any, newpath: Any, overwrite: bool = False) -> None:
    """Copy one file, raising AlreadyExistsError if the new path is taken, unless `overwrite`."""
    copy(oldpath, newpath, overwrite)


def rename_v1(oldname: Any, newname: Any, overwrite: bool = False) -> None:
    rename(oldname, newname, overwrite)
