"""Opening a checkpoint of whatever format, and choosing the format to write."""

from __future__ import annotations

import contextlib
import contextvars
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import numpy as np

from jflow.formats.checkpoints import (
    bundle,
    commit,
    files,
    pieces,
    v1,
)
from jflow.formats.checkpoints.pieces import Piece
from jflow.formats.checkpoints.reader import CheckpointReader, ListedReader
from jflow.graph import errors
from jflow.platform import peers, storage
from jflow.platform.interrupts import Deferral
from jflow.platform.paths import absolute, as_path, file_errors, is_remote, temporary_suffix

_P = ParamSpec("_P")
_T = TypeVar("_T")

SWITCH = "JFLOW_CHECKPOINT_FORMAT"


def _write_archive(path: str, stored: list[Piece]) -> list[bundle.Extent]:
    # Its asyncio would add a tenth to the time that importing jflow takes.
    from jflow.formats.checkpoints import orbax_archive

    return orbax_archive.write(path, stored)


WRITERS = {"jflow": _write_archive, "tensorflow": bundle.write_plain_data}

# TensorFlow 1.15 cannot put a tensor of these dtypes together from slices.
_NEVER_JOINED = ("float16", "uint16", "uint32", "uint64")
_forced: contextvars.ContextVar[str | None] = contextvars.ContextVar("format", default=None)
_PART_OF_A_CHECKPOINT = re.compile(r"(.*)\.(index|meta|data-\d+-of-\d+|orbax-[0-9a-f]+/?)")


def open_checkpoint(filepattern: Any) -> CheckpointReader:
    """Open the checkpoint with this prefix, telling its format by its content."""
    prefix = as_path(filepattern)
    index = files.index_of(prefix)
    if storage.exists(index):
        with pieces.reading(index):
            with storage.open_file(index) as file:
                content = file.read()
            if content.startswith(files.JSON_MAGIC):
                if is_remote(prefix):
                    message = f"{prefix} is in version 1 or 2 of jflow's format. Copy it to a disk."
                    raise errors.UnimplementedError(None, None, message)
                from jflow.formats.checkpoints import json_index  # Few programs need its imports.

                return ListedReader(prefix, "jflow", json_index.read(prefix, content))
            return bundle.Reader(prefix, content)
    paths = files.v1_files(prefix)
    _refuse_mistaken_path(prefix, paths)
    found: list[Piece] = []
    for path in paths:
        with pieces.reading(path):
            found += v1.read(path)
    with pieces.reading(prefix):
        return ListedReader(prefix, "tensorflow V1", found)


def index_content(prefix: str) -> bytes | None:
    """Give a checkpoint's index, which holds every checksum and so changes with any value."""
    try:
        with storage.open_file(files.index_of(as_path(prefix))) as file:
            return file.read()
    except OSError:
        return None


def _refuse_mistaken_path(path: str, matches: list[str]) -> None:
    part = _PART_OF_A_CHECKPOINT.fullmatch(path)
    if not matches:
        message = f"Failed to find any matching files for {path}: there is no {path}.index."
        raise errors.NotFoundError(None, None, message)
    if part and files.leading_files(part[1]):
        kind = errors.NotFoundError if part[2] == "index" else errors.DataLossError
        raise kind(None, None, f"{path} is only part of a checkpoint. Give the prefix, {part[1]}.")
    if storage.isdir(path):
        message = f"{path} is a directory. Give tf.train.latest_checkpoint({path!r}) instead."
        raise errors.DataLossError(None, None, message)


@contextlib.contextmanager
def writing_as(format_name: str | None) -> Iterator[None]:
    """Have this thread's saves use one of `WRITERS`, whatever the environment asks for."""
    token = _forced.set(format_name or _forced.get())
    try:
        yield
    finally:
        _forced.reset(token)


def _chosen_format() -> str:
    name = _forced.get() or os.environ.get(SWITCH) or "jflow"
    if name not in WRITERS:
        raise errors.invalid(f"{SWITCH} is '{name}'. Set it to {' or '.join(WRITERS)}.")
    return name


def prepare() -> None:
    """Import now what a save needs, which takes far longer than a small save."""
    if _chosen_format() == "jflow":
        from jflow.formats.checkpoints import orbax_archive

        orbax_archive.prepare()


@contextlib.contextmanager
def _saving(path: Any, stored: list[Piece]) -> Iterator[str]:
    try:
        pieces.by_name(stored)
    except ValueError as error:
        raise errors.invalid(f"Cannot save {os.fsdecode(path)}: {error}.") from None
    with file_errors(path) as prefix:
        folder = os.path.dirname(prefix) or os.curdir
        if not is_remote(prefix) and not os.path.isdir(folder):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)  # Like TensorFlow, make one level and no more.
            files.sync_folder_of(folder)
        # Orbax's event loop does not expect Ctrl-C, and a signal handler may want to save too.
        with Deferral(lambda: True), files.locked(folder):
            yield prefix


@peers.once
def save(prefix: Any, stored: list[Piece]) -> None:
    """Write a checkpoint. At every moment, either it or the one that it replaces is loadable."""
    write = WRITERS[_chosen_format()]
    with _saving(prefix, stored) as path:
        if is_remote(path):
            count = commit.count_for_uploads(path, 1)
            with storage.staging(files.data_of(path, 0, count)) as data:
                entries = bundle.entries(stored, write(data, stored))
            commit.commit_uploads(path, 1, count, bundle.serialized(entries))
        else:
            with files.staged(files.data_of(path, 0, 1)) as data:
                entries = bundle.entries(stored, write(data, stored))
                commit.commit(path, [data], bundle.serialized(entries))


def copy(source: str, prefix: str) -> None:
    """Save at `prefix` the checkpoint that `save` wrote at `source`, on the same file system."""
    with pieces.reading(files.index_of(source)):
        entries = bundle.read_serialized(files.index_of(source))
    with _saving(prefix, []) as path:
        if is_remote(path):
            count = commit.count_for_uploads(path, 1)
            storage.copy(files.data_of(source, 0, 1), files.data_of(path, 0, count))
            commit.commit_uploads(path, 1, count, entries)
        else:
            with files.staged(files.data_of(path, 0, 1)) as data:
                files.link_or_copy(files.data_of(source, 0, 1), data)
                commit.commit(path, [data], entries)


def takes_shards(dtype: np.dtype) -> bool:
    """Say whether each host should save its own parts of a variable, rather than gather them."""
    return _chosen_format() == "jflow" and dtype.name not in _NEVER_JOINED


def save_together(prefix: Any, stored: list[Piece], shards: list[Piece]) -> None:
    """Write one checkpoint from many hosts. All have the same `stored`, and their own `shards`."""
    prefix, host, hosts = as_path(prefix), peers.job.index, peers.job.size
    count, suffix = _together("saving shards", _prepare_shards, prefix, hosts)[0]
    staged = [files.data_of(prefix, shard, count) + suffix for shard in range(hosts)]
    own = stored + shards if host == 0 else shards
    reports = None
    try:
        reports = _together("the end of saving shards", _write_shard, prefix, staged[host], own)
        listed = [bundle.Entry.from_json(*entry) for entries in reports for entry in entries]
        peers.once(_commit_shards)(prefix, staged, count, listed)
    except errors.OpError as error:
        # An upload has its final name, which process 0 may already have put in the index.
        is_unused = reports is None and not isinstance(error, peers.FINAL)
        if is_unused or not is_remote(prefix):
            with contextlib.suppress(OSError, errors.OpError):
                files.discard(staged[host])
        raise


def _together(
    activity: str, action: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs
) -> list[_T]:
    """Give the result of `action` in each process. If it fails in one, all raise its error."""
    result, failure = None, None
    try:
        result = action(*args, **kwargs)
    except errors.OpError as error:
        failure = error.error_code, f"process {peers.job.index}: {error.message}"
    reports = peers.gathered(activity, [result, failure])
    for code, message in filter(None, (failure for _, failure in reports)):
        raise errors.exception_type_from_error_code(code)(None, None, message, code)
    return [result for result, _ in reports]


def _prepare_shards(prefix: str, hosts: int) -> tuple[int, str]:
    """Choose the count of shards and the suffix in the names that the hosts write to."""
    if not peers.is_first():
        return 0, ""
    with _saving(prefix, []):
        if is_remote(prefix):
            return commit.count_for_uploads(prefix, hosts), ""
        return hosts, temporary_suffix()


def _write_shard(prefix: str, path: str, own: list[Piece]) -> list[bundle.Entry]:
    place = storage.staging(path) if is_remote(path) else contextlib.nullcontext(path)
    with file_errors(prefix), Deferral(lambda: True), place as local:
        return bundle.entries(own, _write_archive(local, own), peers.job.index)


def _commit_shards(prefix: str, staged: list[str], count: int, entries: list[bundle.Entry]) -> None:
    with _saving(prefix, []):
        for host, path in enumerate(staged):
            if not storage.exists(path):
                message = f"Process 0 cannot see {path} of process {host}. Save to shared storage."
                raise errors.NotFoundError(None, None, message)
        if is_remote(prefix):
            commit.commit_uploads(prefix, len(staged), count, bundle.serialized(entries))
        else:
            commit.commit(prefix, staged, bundle.serialized(entries))


@peers.once
def save_v1(path: Any, stored: list[Piece]) -> None:
    with _saving(path, stored) as prefix:
        v1.write(prefix, stored)
        files.discard(files.index_of(prefix))  # Readers would prefer that older checkpoint.
        files.remove_data(prefix)


@peers.once
def merge(prefixes: list[str], destination: str, delete_old_dirs: bool) -> None:
    """Replace several checkpoints by one that holds all their tensors."""
    save(destination, [p for prefix in prefixes for p in open_checkpoint(prefix).all_pieces()])
    for prefix in map(as_path, prefixes):
        if absolute(prefix) != absolute(as_path(destination)):
            with file_errors(prefix):
                files.remove(prefix)
            if delete_old_dirs:
                with contextlib.suppress(OSError):  # It stays unless it is empty.
                    storage.rmdir(os.path.dirname(prefix))
