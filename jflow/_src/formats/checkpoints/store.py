"""Opening a checkpoint of whatever format, and choosing the format to write."""

from __future__ import annotations

import contextlib
import contextvars
import os
import re
from collections.abc import Iterator
from typing import Any

from jflow._src.formats.checkpoints import bundle, files, native, pieces, v1
from jflow._src.formats.checkpoints.pieces import Piece
from jflow._src.formats.checkpoints.reader import CheckpointReader
from jflow._src.graph import errors
from jflow._src.platform import peers
from jflow._src.platform.paths import file_errors, local_path

SWITCH = "JFLOW_CHECKPOINT_FORMAT"
WRITERS = {"jflow": native.write, "tensorflow": bundle.write}

_forced: contextvars.ContextVar[str | None] = contextvars.ContextVar("format", default=None)
_PART_OF_A_CHECKPOINT = re.compile(r"(.*)\.(index|meta|data-\d+-of-\d+|orbax-[0-9a-f]+/?)")


def open_checkpoint(filepattern: Any) -> CheckpointReader:
    """Open the checkpoint with this prefix, telling its format by its content."""
    prefix = local_path(filepattern)
    index = files.index_of(prefix)
    if os.path.exists(index):
        with pieces.reading(index):
            name, module = ("jflow", native) if native.recognises(index) else ("tensorflow", bundle)
            return CheckpointReader(prefix, name, pieces.by_name(module.read(prefix)))
    paths = files.v1_files(prefix)
    _refuse_mistaken_path(prefix, paths)
    found: list[Piece] = []
    for path in paths:
        with pieces.reading(path):
            found += v1.read(path)
    with pieces.reading(prefix):
        return CheckpointReader(prefix, "tensorflow V1", pieces.by_name(found))


def _refuse_mistaken_path(path: str, matches: list[str]) -> None:
    part = _PART_OF_A_CHECKPOINT.fullmatch(path)
    if not matches:
        message = f"Failed to find any matching files for {path}: there is no {path}.index."
        raise errors.NotFoundError(None, None, message)
    if part and files.leading_files(part[1]):
        kind = errors.NotFoundError if part[2] == "index" else errors.DataLossError
        raise kind(None, None, f"{path} is only part of a checkpoint. Give the prefix, {part[1]}.")
    if os.path.isdir(path):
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


@contextlib.contextmanager
def _saving(path: Any, stored: list[Piece]) -> Iterator[str]:
    try:
        pieces.by_name(stored)
    except ValueError as error:
        raise errors.invalid(f"Cannot save {os.fsdecode(path)}: {error}.") from None
    with file_errors(path) as local:
        folder = os.path.dirname(local) or os.curdir
        if not os.path.isdir(folder):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)  # Like TensorFlow, make one level and no more.
        with files.locked(folder):
            yield local


@peers.once
def save(prefix: Any, stored: list[Piece]) -> None:
    """Write a checkpoint. At every moment, either it or the one that it replaces is loadable."""
    write = WRITERS[_chosen_format()]
    with _saving(prefix, stored) as local:
        files.remove_data(local, keep=write(local, stored))


def takes_shards() -> bool:
    return _chosen_format() == "jflow"


def save_together(prefix: Any, stored: list[Piece], shards: list[Piece]) -> None:
    """Write one checkpoint from many hosts. All have the same `stored`, and their own `shards`."""
    suffix = peers.first("saving shards", native.new_suffix())
    peers.once(_make_data_directory)(prefix, suffix)
    entries, failure = [], None
    try:
        with file_errors(prefix) as local:
            own = stored + shards if peers.is_first() else shards
            entries = native.write_part(local + suffix, f"host-{peers.job.index}", own)
    except errors.OpError as error:
        failure = error.error_code, f"process {peers.job.index}: {error.message}"
    reports = peers.gathered("the end of saving shards", [entries, failure])
    for code, message in filter(None, (failure for _, failure in reports)):
        raise errors.exception_type_from_error_code(code)(None, None, message, code)
    peers.once(_commit)(prefix, suffix, [entry for entries, _ in reports for entry in entries])


def _make_data_directory(prefix: Any, suffix: str) -> None:
    with _saving(prefix, []) as local:
        os.mkdir(local + suffix)


def _commit(prefix: Any, suffix: str, entries: list[Any]) -> None:
    with _saving(prefix, []) as local:
        for part in {entry["part"] for entry in entries if "key" in entry}:
            if not os.path.isdir(os.path.join(local + suffix, part)):
                message = (
                    f"The shards of {part} are not in {local}{suffix}. Save to shared storage."
                )
                raise errors.NotFoundError(None, None, message)
        files.remove_data(local, keep=native.write_index(local, suffix, entries))


@peers.once
def save_v1(path: Any, stored: list[Piece]) -> None:
    with _saving(path, stored) as local:
        v1.write(local, stored)
        files.discard(files.index_of(local))  # Readers would prefer that older checkpoint.
        files.remove_data(local)


@peers.once
def merge(prefixes: list[str], destination: str, delete_old_dirs: bool) -> None:
    """Replace several checkpoints by one that holds all their tensors."""
    save(destination, [p for prefix in prefixes for p in open_checkpoint(prefix).all_pieces()])
    for prefix in map(local_path, prefixes):
        if os.path.abspath(prefix) != os.path.abspath(local_path(destination)):
            with file_errors(prefix):
                files.remove(prefix)
            if delete_old_dirs:
                with contextlib.suppress(OSError):  # It stays unless it is empty.
                    os.rmdir(os.path.dirname(prefix))
