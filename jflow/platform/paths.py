"""What every use of the file system shares: TensorFlow's paths and its exception classes."""

from __future__ import annotations

import errno
import os
import posixpath
import re
from typing import Any, NamedTuple

from jflow.graph import errors

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9.]*://")
_CAUSES = {
    errors.NotFoundError: "ENOENT ENODEV ENXIO",
    errors.AlreadyExistsError: "EEXIST",
    errors.PermissionDeniedError: "EACCES EPERM EROFS",
    errors.FailedPreconditionError: "EBADF EBUSY EISDIR ENOTDIR ENOTEMPTY ETXTBSY",
    errors.InvalidArgumentError: "EILSEQ EINVAL ENAMETOOLONG ESPIPE",
    errors.ResourceExhaustedError: "EDQUOT EMFILE EMLINK ENFILE ENOMEM ENOSPC",
    errors.OutOfRangeError: "EFBIG",
    errors.UnimplementedError: "ENOSYS ENOTSUP EXDEV",
}
_ERRORS = {code: kind for kind, codes in _CAUSES.items() for code in codes.split()}


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def as_path(path: Any) -> str:
    """Turn a string, bytes or a path object into a path on this machine, or a remote address."""
    return os.fsdecode(path).removeprefix("file://")


def is_remote(path: str) -> bool:
    return "://" in path and _SCHEME.match(path) is not None and not path.startswith("file://")


def absolute(path: str) -> str:
    """Give the one spelling of a path, without following links.

    >>> absolute("s3://bucket/runs//a/../b/")
    's3://bucket/runs/b'
    """
    if not is_remote(path):
        return os.path.abspath(path)
    scheme, _, rest = path.partition("://")
    if "://" in rest:  # One of fsspec's chains of addresses.
        return path
    host, slash, key = rest.partition("/")
    key = posixpath.normpath("/" + key.lstrip("/"))[1:]
    return f"{scheme}://{host}{slash if key or not host else ''}{key}"


def resolved(path: str) -> str:
    return absolute(path) if is_remote(path) else os.path.realpath(path)


def lies_in(path: str, folder: str) -> bool:
    """Say whether a path is inside a folder. Both must be absolute."""
    return path.startswith(os.path.join(folder, ""))


def temporary_suffix() -> str:
    return f".tmp-{os.urandom(6).hex()}"


class file_errors:
    """Give `as_path(path)`, and raise any OSError in the block as one of `tf.errors`.

    >>> with file_errors("no/such/file") as path:
    ...     open(path)
    Traceback (most recent call last):
    jflow.graph.errors.NotFoundError: no/such/file; No such file or directory
    """

    __slots__ = ("_given",)

    def __init__(self, path: Any) -> None:
        self._given = as_path(path)

    def __enter__(self) -> str:
        return self._given

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            kind = _ERRORS.get(errno.errorcode.get(error.errno or 0, ""), errors.UnknownError)
            named = " -> ".join(str(name) for name in (error.filename, error.filename2) if name)
            raise kind(None, None, f"{named or self._given}; {error.strerror or error}") from None
