"""The files that share a checkpoint's prefix: finding, replacing and removing them."""

from __future__ import annotations

import contextlib
import contextvars
import errno
import os
import re
import shutil
import threading
from collections.abc import Collection, Iterator
from typing import BinaryIO

from jflow.formats import sstable
from jflow.platform import storage
from jflow.platform.paths import absolute, file_errors, is_remote, temporary_suffix

# Everything that a save, finished or not, can leave after its prefix, except the index. Only
# versions 1 and 2 have a directory.
_DATA = re.compile(
    r"\.orbax-[0-9a-f]{12}(\.orbax-checkpoint-tmp.*)?"
    r"|\.data-\d{5}-of-\d{5}(\.tmp-[0-9a-f]{12})*"
    r"|(\.index)?\.tmp-[0-9a-f]{12}"
)
JSON_MAGIC = b"jflow checkpoint "
LEAST_WRITEBACK_BYTES = 1 << 20
_BUFFER_BYTES = 256 << 10
_is_locking = contextvars.ContextVar("is_locking", default=False)
_remote_locks: dict[tuple[int, str], threading.Lock] = {}


def index_of(prefix: str) -> str:
    return prefix + ".index"


def data_of(prefix: str, shard: int, shards: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{shards:05d}"


def _suffixes(prefix: str) -> list[str]:
    """List the endings of the names that start with `prefix`, which is never read as a pattern."""
    folder, base = os.path.split(prefix)
    try:
        names = storage.listdir(folder or os.curdir)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(name[len(base) :] for name in names if name.startswith(base))


def v1_files(pattern: str) -> list[str]:
    """Find a V1 checkpoint: one file, or those that match a name like `model-?????-of-00002`."""
    if storage.exists(pattern):
        return [pattern]
    start = re.split(r"[*?]", pattern, maxsplit=1)[0]
    rest = re.escape(pattern[len(start) :]).replace(r"\?", ".").replace(r"\*", ".*")
    with file_errors(pattern):
        return [start + suffix for suffix in _suffixes(start) if re.fullmatch(rest, suffix)]


def leading_files(prefix: str) -> list[str]:
    """List the index or the V1 files, whose presence means that there is a checkpoint."""
    if storage.exists(index_of(prefix)):
        return [index_of(prefix)]
    if "*" in prefix or "?" in prefix:
        return v1_files(index_of(prefix)) or v1_files(prefix)
    return v1_files(prefix)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Write a file that appears at `path`, whole and on the disk, only if the block succeeds."""
    with storage.staging(path) as temporary, durable(temporary) as file:
        yield file
    sync_folder_of(path)


def link_or_copy(source: str, path: str) -> None:
    try:
        os.link(source, path)
    except OSError:
        with open(source, "rb") as original, durable(path) as copy:
            shutil.copyfileobj(original, copy)


def publish(temporary: str, path: str) -> None:
    """Rename a file, and wait until the disk has the new name."""
    storage.replace(temporary, path)
    sync_folder_of(path)


def sync_folder_of(path: str) -> None:
    if is_remote(path):
        return
    try:
        descriptor = os.open(os.path.dirname(path) or os.curdir, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder.
        return
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):  # Some mounts cannot.
            raise


@contextlib.contextmanager
def staged(path: str) -> Iterator[str]:
    """Give a name beside `path` that does not outlast the block."""
    temporary = path + temporary_suffix()
    try:
        yield temporary
    finally:
        discard(temporary)


@contextlib.contextmanager
def durable(path: str) -> Iterator[BinaryIO]:
    with open(path, "wb", _BUFFER_BYTES) as file:
        yield file
        file.flush()
        _sync(file.fileno())


def start_writeback(file: BinaryIO, offset: int, size: int) -> None:
    """Have Linux send these bytes to the disk now, so that `durable` has little to wait for."""
    if size >= LEAST_WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Let one save at a time into `folder`, or each could remove the other's new data as stale."""
    # A signal handler that saves may have interrupted this thread's own save.
    if os.name != "posix" or _is_locking.get():
        yield
        return
    token = _is_locking.set(True)
    try:
        with _lock_of_threads(folder) if is_remote(folder) else _lock_of_processes(folder):
            yield
    finally:
        _is_locking.reset(token)


def _lock_of_threads(folder: str) -> threading.Lock:
    """A server offers no lock, so this one holds only within the process."""
    return _remote_locks.setdefault((os.getpid(), absolute(folder)), threading.Lock())


@contextlib.contextmanager
def _lock_of_processes(folder: str) -> Iterator[None]:
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # A child forked meanwhile shares the lock, so closing alone would not release it.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def discard(path: str) -> None:
    if storage.isdir(path):
        storage.rmtree(path)
    elif storage.lexists(path):
        storage.remove(path)


def remove_data(prefix: str, keep: Collection[str] = ()) -> None:
    """Remove the data under `prefix`, with what killed saves left, except the paths `keep`."""
    for suffix in _suffixes(prefix):
        if _DATA.fullmatch(suffix) and prefix + suffix not in keep:
            discard(prefix + suffix)


def remove(prefix: str) -> None:
    """Remove a checkpoint of any format, and no file that is not part of one."""
    # The index goes first, so that a kill leaves no checkpoint rather than half of one.
    if storage.isfile(index_of(prefix)):
        storage.remove(index_of(prefix))
    else:
        for path in filter(sstable.is_table, v1_files(prefix)):
            storage.remove(path)
    remove_data(prefix)
