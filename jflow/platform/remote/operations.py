"""What `os` and `shutil` do for local files, for an address.

In an object store, a folder exists while any key lies under it. As in TensorFlow, an empty object
whose key ends in a slash stands for a folder that was made on purpose.

Only fsspec's calls for one file are used, since the others read brackets and stars as patterns.
"""

from __future__ import annotations

import contextlib
import datetime
import errno
import os
import posixpath

from jflow.platform import paths
from jflow.platform.paths import FileStatistics
from jflow.platform.remote.connections import connected, failure, upload_options

_TIME_FIELDS = ("LastModified", "mtime", "last_modified", "created")


def stat(path: str) -> FileStatistics:
    with connected(path) as (fs, key, _):
        info = fs.info(key)
    time = next(filter(None, map(info.get, _TIME_FIELDS)), 0)
    seconds = time.timestamp() if isinstance(time, datetime.datetime) else time
    nanoseconds = round(seconds * 1e6) * 1000 if isinstance(seconds, int | float) else 0
    return FileStatistics(info["size"] or 0, nanoseconds, info["type"] == "directory")


def kind(path: str) -> str | None:
    """Give "file", "directory" or None. A server that does not answer is an error, never None."""
    try:
        return "directory" if stat(path).is_directory else "file"
    except (FileNotFoundError, NotADirectoryError):
        return None


def entries(path: str) -> dict[str, bool]:
    with connected(path) as (fs, key, _):
        listed = fs.ls(key, detail=True)
    own = key.strip("/")
    found = {
        posixpath.basename(name): info["type"] == "directory"
        for info in listed
        if (name := info["name"].strip("/")) != own
    }
    if not found and not stat(path).is_directory:
        raise failure(errno.ENOTDIR, path)
    return found


def makedirs(path: str) -> None:
    if kind(path):
        return
    with connected(path) as (fs, key, is_object_store):
        if not is_object_store:
            fs.makedirs(key, exist_ok=True)
            return
    parent, name = posixpath.split(paths.absolute(path))
    if "/" not in key:
        raise failure(errno.ENOENT, path, f"There is no bucket '{name}'. Create it first")
    makedirs(parent)
    with connected(path) as (fs, key, _):
        fs.pipe_file(key + "/", b"")


def remove(path: str) -> None:
    if kind(path) == "directory":
        raise failure(errno.EISDIR, path)
    _remove_file(path)


def _remove_file(path: str) -> None:
    with connected(path) as (fs, key, _):
        fs.rm_file(key)


def rmdir(path: str) -> None:
    if entries(path):
        raise failure(errno.ENOTEMPTY, path)
    _remove_folder(path)


def _remove_folder(path: str) -> None:
    # A folder that nobody made goes with its last file.
    with contextlib.suppress(FileNotFoundError), connected(path) as (fs, key, is_object_store):
        if not is_object_store:
            fs.rmdir(key)
        elif "/" in key:  # A bucket stays.
            fs.rm_file(key + "/")


def rmtree(path: str) -> None:
    if not stat(path).is_directory:
        _remove_file(path)
        return
    for name, is_folder in entries(path).items():
        (rmtree if is_folder else _remove_file)(posixpath.join(path, name))
    _remove_folder(path)


def upload(local: str, path: str) -> None:
    """Copy a local file to `path`, where it appears whole or not at all."""
    with connected(path) as (fs, key, is_object_store):
        if is_object_store:
            fs.put_file(local, key, **upload_options(path, os.path.getsize(local)))
            return
    temporary = path + paths.temporary_suffix()
    try:
        with connected(path) as (fs, key, _):
            fs.put_file(local, key + temporary.removeprefix(path))
        move(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            _remove_file(temporary)
        raise


def share_server(source: str, path: str) -> bool:
    with connected(source) as first, connected(path) as second:
        return first.fs == second.fs


def copy(source: str, path: str) -> None:
    """Copy a file within one server."""
    with connected(source) as original, connected(path) as (fs, key, is_object_store):
        if not is_object_store:
            fs.makedirs(posixpath.dirname(key), exist_ok=True)
        fs.cp_file(original.key, key)


def renames(path: str) -> bool:
    """Say whether the server can rename, rather than only copy and remove."""
    from fsspec import AbstractFileSystem

    with connected(path) as (fs, _, is_object_store):
        return not is_object_store and type(fs).mv is not AbstractFileSystem.mv


def move(source: str, path: str) -> None:
    """Move a file within one server, or a folder too if the server `renames`."""
    if renames(path):
        with connected(source) as original, connected(path) as (fs, key, _):
            fs.mv(original.key, key)
    else:
        copy(source, path)
        _remove_file(source)
