"""The functions of `tf.io.gfile`, then the same under the parameter names of `tf.gfile`."""

from __future__ import annotations

import fnmatch
import os
import re
import shutil
import stat as modes
import uuid
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jflow.graph import errors
from jflow.platform.gfile import GFile
from jflow.platform.paths import file_errors, local_path

Walk = Iterator[tuple[str, list[str], list[str]]]

_WILDCARD = re.compile(r"[*?[\\]")


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def exists(path: Any) -> bool:
    return os.path.exists(local_path(path))


def isdir(path: Any) -> bool:
    return os.path.isdir(local_path(path))


def stat(path: Any) -> FileStatistics:
    with file_errors(path) as local:
        found = os.stat(local)
    return FileStatistics(found.st_size, found.st_mtime_ns, modes.S_ISDIR(found.st_mode))


def listdir(path: Any) -> list[str]:
    """List a directory in sorted order, so that a program sees the same on every machine."""
    with file_errors(path) as local:
        if os.path.isfile(local):
            raise errors.NotFoundError(None, None, f"{local} is a file, not a directory.")
        return sorted(os.listdir(local))


def walk(top: Any, topdown: bool = True, onerror: Callable[[Any], Any] | None = None) -> Walk:
    top = os.fsdecode(top)
    try:
        names = listdir(top)
    except errors.NotFoundError as error:
        if onerror:
            onerror(error)
        return
    folders: list[str] = []
    files: list[str] = []
    for name in names:
        (folders if isdir(os.path.join(top, name)) else files).append(name)
    if topdown:
        yield top, folders, files
    for folder in folders:
        yield from walk(os.path.join(top, folder), topdown, onerror)
    if not topdown:
        yield top, folders, files


def glob(pattern: Any) -> list[str]:
    """List what matches a pattern, or each of a list of them, in sorted order.

    Unlike in Python's `glob`, `*` matches hidden files, a backslash escapes a character, and it is
    an error if the directory before the first wildcard is missing.
    """
    if not isinstance(pattern, str | bytes | os.PathLike):
        return [path for each in pattern for path in glob(each)]
    pattern = local_path(pattern)
    fixed = _WILDCARD.split(pattern, maxsplit=1)[0]
    root = os.path.dirname(fixed)
    found = [root or os.curdir]
    stat(found[0])
    for part in pattern[len(root) :].lstrip("/").split("/"):
        found = [
            os.path.join(folder, name)
            for folder in filter(os.path.isdir, found)
            for name in _matching_names(folder, part)
        ]
    return found


def _matching_names(folder: str, part: str) -> list[str]:
    if not _WILDCARD.search(part):
        return [part] if part and os.path.lexists(os.path.join(folder, part)) else []
    part = re.sub(r"\\([*?[])|\\(.)", lambda m: m[2] or f"[{m[1]}]", part.replace("[^", "[!"))
    return fnmatch.filter(listdir(folder), part)


def mkdir(path: Any) -> None:
    with file_errors(path) as local:
        if not os.path.exists(local):
            os.mkdir(local)


def makedirs(path: Any) -> None:
    with file_errors(path) as local:
        if local and not os.path.exists(local):
            os.makedirs(local, exist_ok=True)


def remove(path: Any) -> None:
    with file_errors(path) as local:
        os.remove(local)


def rmtree(path: Any) -> None:
    with file_errors(path) as local:
        if os.path.islink(local):
            os.remove(local)
        else:
            shutil.rmtree(local)


def _destination(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        message = f"{local_path(path)} already exists. Pass overwrite=True to replace it."
        raise errors.AlreadyExistsError(None, None, message)
    return local_path(path)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    with file_errors(src) as local:
        shutil.copyfile(local, _destination(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    with file_errors(src) as local:
        os.replace(local, _destination(dst, overwrite))


def read_file_to_string(filename: Any, binary_mode: bool = False) -> Any:
    with GFile(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Any, file_content: Any) -> None:
    with GFile(filename, "w") as file:
        file.write(file_content)


def atomic_write_string_to_file(filename: Any, contents: Any, overwrite: bool = True) -> None:
    """Write a file so that a reader sees all of the old contents or all of the new."""
    temporary = f"{local_path(filename)}.tmp{uuid.uuid4().hex}"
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
    return exists(filename)


def is_directory(dirname: Any) -> bool:
    return isdir(dirname)


def stat_v1(filename: Any) -> FileStatistics:
    return stat(filename)


def list_directory(dirname: Any) -> list[str]:
    return listdir(dirname)


def walk_v1(top: Any, in_order: bool = True) -> Walk:
    return walk(top, in_order)


def get_matching_files(filename: Any) -> list[str]:
    return glob(filename)


def create_dir(dirname: Any) -> None:
    mkdir(dirname)


def recursive_create_dir(dirname: Any) -> None:
    makedirs(dirname)


def delete_file(filename: Any) -> None:
    remove(filename)


def delete_recursively(dirname: Any) -> None:
    rmtree(dirname)


def copy_v1(oldpath: Any, newpath: Any, overwrite: bool = False) -> None:
    copy(oldpath, newpath, overwrite)


def rename_v1(oldname: Any, newname: Any, overwrite: bool = False) -> None:
    rename(oldname, newname, overwrite)
