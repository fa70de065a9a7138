"""The fsspec file system for an address, and its failures as OSError."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from jflow.graph import errors
from jflow.platform import paths

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_S3, _GCS = ("s3", "s3a"), ("gs", "gcs")
_EXTRAS = {**dict.fromkeys(_S3, "s3"), **dict.fromkeys(_GCS, "gs")}
_S3_PART_BYTES, _S3_MOST_PARTS = 8 << 20, 10_000
_CODES: dict[type[Exception], int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}


class Connection(NamedTuple):
    fs: AbstractFileSystem
    key: str
    """The path as `fs` spells it."""
    is_object_store: bool
    """If so, there are no folders, and a file appears whole at the end of its upload."""


def upload_options(path: str, size: int) -> dict[str, int]:
    """With its own size of part, s3fs would hold a gigabyte of a file in memory."""
    is_s3 = path.partition("://")[0] in _S3
    return {"chunksize": max(_S3_PART_BYTES, size // _S3_MOST_PARTS + 1)} if is_s3 else {}


def failure(code: int, path: str, reason: str | None = None) -> OSError:
    return OSError(code, reason or os.strerror(code), path)


@contextlib.contextmanager
def connected(path: str) -> Iterator[Connection]:
    """Give the file system of `path`, and raise what fails in the block as an OSError naming it.

    A connection is not kept beyond the block, since it would not survive a fork.
    """
    if sys.is_finalizing():  # A request would wait for ever for fsspec's thread.
        raise failure(errno.EIO, path, "Python has shut down. Close the file earlier")
    scheme = path.partition("://")[0]
    try:
        yield _connect(scheme, path)
    except errors.OpError:
        raise
    except Exception as error:  # Each library has classes of its own, some of them ValueErrors.
        if isinstance(error, OSError) and error.filename == path:
            raise
        # Its traceback is a cycle, which would keep a caller's file open after its last reference.
        raise _translated(error, scheme, path) from error.with_traceback(None)


def _translated(error: Exception, scheme: str, path: str) -> OSError:
    code = _CODES.get(type(error), errno.EIO)
    if code == errno.EACCES and scheme in _S3:
        code = errno.EIO  # For TensorFlow, whatever S3 refuses is an UnknownError.
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        code = error.errno
    if code in (errno.EIO, errno.EACCES):
        return failure(code, path, f"{type(error).__name__}: {error}")
    return failure(code, path)


def _connect(scheme: str, path: str) -> Connection:
    import fsspec

    from jflow.platform.remote import event_loop

    try:
        kind = fsspec.get_filesystem_class(scheme)
    except (ImportError, ValueError) as error:
        raise _not_implemented(scheme, path, error) from None
    if kind.async_impl:
        event_loop.prepare()
    # Other processes write too, so a remembered listing may be wrong at any moment.
    options = _s3_options() if scheme in _S3 else {}
    try:
        fs, key = fsspec.url_to_fs(paths.absolute(path), use_listings_cache=False, **options)
    except ImportError as error:
        raise _not_implemented(scheme, path, error) from None
    return Connection(fs, key, scheme in _S3 + _GCS)


def _not_implemented(scheme: str, path: str, error: Exception) -> errors.UnimplementedError:
    extra = _EXTRAS.get(scheme)
    fix = f"Install it with `pip install 'jflow[{extra}]'`." if extra else error
    message = f"File system scheme '{scheme}' not implemented (file: '{path}'). {fix}"
    return errors.UnimplementedError(None, None, message)


def _s3_options() -> dict[str, object]:
    """Read TensorFlow's settings. What they leave open is up to AWS's own, and to fsspec's."""
    import fsspec.config

    is_secure = not os.environ.get("S3_USE_HTTPS", "").startswith("0")
    client = dict(fsspec.config.conf.get("s3", {}).get("client_kwargs", {}))
    options: dict[str, object] = {} if is_secure else {"use_ssl": False}
    if endpoint := os.environ.get("S3_ENDPOINT"):
        protocol = "" if "://" in endpoint else "https://" if is_secure else "http://"
        options["endpoint_url"] = client["endpoint_url"] = protocol + endpoint
    if region := os.environ.get("AWS_REGION") or os.environ.get("S3_REGION"):
        client["region_name"] = region
    if os.environ.get("S3_VERIFY_SSL", "").startswith("0"):
        client["verify"] = False
    return options | {"client_kwargs": client}
