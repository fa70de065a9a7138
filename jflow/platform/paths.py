"""What every use of the file system shares: TensorFlow's paths and its exception classes."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from typing import Any

from jflow.graph import errors

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9.]*)://")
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


def local_path(path: Any) -> str:
    """Turn a string, bytes, a path object or a file:// address into a path on this machine."""
    text = os.fsdecode(path)
    scheme = _SCHEME.match(text)
    if scheme is None:
        return text
    if scheme[1] == "file":
        return text[scheme.end() :]
    message = (
        f"File system scheme '{scheme[1]}' not implemented (file: '{text}'). jflow uses local "
        "files only: copy the data to this machine, or mount its bucket as a folder."
    )
    raise errors.UnimplementedError(None, None, message)


@contextlib.contextmanager
def file_errors(path: Any) -> Iterator[str]:
    """Give `local_path(path)`, and raise any OSError in the block as one of `tf.errors`.

    >>> with file_errors("no/such/file") as path:
    ...     open(path)
    Traceback (most recent call last):
    jflow.graph.errors.NotFoundError: no/such/file; No such file or directory
    """
    local = local_path(path)
    try:
        yield local
    except OSError as error:
        kind = _ERRORS.get(errno.errorcode.get(error.errno or 0, ""), errors.UnknownError)
        named = " -> ".join(str(name) for name in (error.filename, error.filename2) if name)
        raise kind(None, None, f"{named or local}; {error.strerror or error}") from None
