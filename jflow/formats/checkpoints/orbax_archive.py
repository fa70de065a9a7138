"""A bundle's data file that is also an orbax checkpoint, as an uncompressed zip archive.

An uncompressed Zarr array of one chunk is its values in C order, which is what a bundle's index
points at. Orbax runs the save and describes the tree, and its storage engine, TensorStore, encodes
each array. Their output goes straight into the archive: a directory that was zipped afterwards
would take twice the time and twice the room.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import logging
import os
import re
import urllib.parse
import zipfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from jflow.formats.checkpoints import bundle, files, forks, pieces
from jflow.formats.checkpoints.bundle import Extent
from jflow.formats.checkpoints.pieces import Piece
from jflow.graph import collector

if TYPE_CHECKING:
    import orbax.checkpoint
    import tensorstore
    from orbax.checkpoint.type_handlers import ParamInfo

_PLAIN_KEY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_ORBAX_FILE = re.compile(
    r"(_METADATA|_CHECKPOINT_METADATA|_sharding|_strings\.json|array_metadatas|checkpoint"
    r"|commit_success\.txt|manifest\.ocdbt)(/|$)"
)
_CHUNK_NAME = re.compile(r"/0(\.0)*(?=/|$)")
_LONGEST_FILE_NAME = 255


def write(path: str, stored: list[Piece]) -> list[Extent]:
    """Write a data file, wait until the disk has it, and say where each piece lies in it."""
    if forks.needs_deputy():
        return forks.call(write, os.path.abspath(path), list(map(_picklable, stored)))
    keyed = dict(zip(_keys(stored), stored))
    with files.durable(path) as file, zipfile.ZipFile(file, "w") as archive:
        extents = _save(archive, file, keyed) if keyed else {}
    return [extents[key] for key in keyed]


def _picklable(piece: Piece) -> Piece:
    return dataclasses.replace(piece, load=functools.partial(np.asarray, piece.load()))


def _keys(stored: list[Piece]) -> Iterator[str]:
    """Name each piece's array. Orbax treats a key as a path, so a name that is none is escaped."""
    names = {piece.name for piece in stored}
    for piece in stored:
        key = piece.name
        if (
            not _PLAIN_KEY.fullmatch(key)
            or ".." in key  # Some tools will not unpack such a name.
            or _ORBAX_FILE.match(key)
            or any(key[: chunk.start()] in names for chunk in _CHUNK_NAME.finditer(key))
        ):
            key = "=" + urllib.parse.quote(key, safe="").replace("%", "=").replace("..", ".=2E")
        if not piece.is_whole:
            key += "@" + ",".join(f"{start}+{length}" for start, length in piece.box)
        yield re.sub(f"[^/]{{{_LONGEST_FILE_NAME - 1}}}(?=[^/])", r"\g<0>=/", key)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Keep orbax's progress reports out of the program's log."""
    from absl import logging as absl_logging

    def is_wanted(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR or "orbax" not in record.pathname

    # If it finds no handler, absl configures the root logger before the program can.
    placeholder, logger = logging.NullHandler(), absl_logging.get_absl_logger()
    logging.root.addHandler(placeholder)
    logger.addFilter(is_wanted)
    try:
        yield
    finally:
        logger.removeFilter(is_wanted)
        logging.root.removeHandler(placeholder)


@_quiet()
def prepare() -> None:
    with collector.paused():
        import orbax.checkpoint  # noqa: F401


@_quiet()
def _save(archive: zipfile.ZipFile, file: BinaryIO, keyed: dict[str, Piece]) -> dict[str, Extent]:
    prepare()
    import jax
    import orbax.checkpoint as ocp

    # Orbax has no empty arrays.
    extents = {key: bundle.NO_BYTES for key, piece in keyed.items() if bundle.is_empty(piece)}
    tree = {key: piece for key, piece in keyed.items() if key not in extents}

    class ArchiveHandler(ocp.type_handlers.NumpyHandler):
        """Stores a piece where the stock handler will find it once the archive is unpacked."""

        async def serialize(
            self, values: Sequence[Piece], infos: Sequence[ParamInfo], args: object = None
        ) -> list[ocp.Future]:
            for piece, info in zip(values, infos):
                append = functools.partial(_append_array, archive, file, info.name)
                extents[info.name] = bundle.write_value(piece, append)
            return []

    if not tree:
        return extents
    # Unless told that it is alone, a process waits for the others or leaves the work to the first.
    me = jax.process_index()
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=False,
        multiprocessing_options=ocp.options.MultiprocessingOptions(
            primary_host=me, active_processes={me}
        ),
        type_handler_registry=ocp.type_handlers.create_type_handler_registry(
            (Piece, ArchiveHandler())
        ),
    )
    with files.staged(file.name) as folder, contextlib.closing(handler):
        os.mkdir(folder)
        _run_save(handler, os.path.abspath(folder), ocp.args.PyTreeSave(tree))
        for name in sorted(os.listdir(folder)):
            with open(os.path.join(folder, name), "rb") as metadata:
                archive.writestr(zipfile.ZipInfo(name), metadata.read())
    return extents


def _run_save(
    handler: orbax.checkpoint.PyTreeCheckpointHandler,
    folder: str,
    args: orbax.checkpoint.args.PyTreeSave,
) -> None:
    """Save as `handler.save` does, which would unset this thread's event loop if it is idle."""
    from etils import epath

    if asyncio._get_running_loop() is not None:
        handler.save(epath.Path(folder), args=args)
        return
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        commits = loop.run_until_complete(handler.async_save(epath.Path(folder), args=args))
        for commit in commits or ():
            commit.result()


def _append_array(archive: zipfile.ZipFile, file: BinaryIO, key: str, value: np.ndarray) -> Extent:
    array = _zarr_in_memory(value)
    archive.writestr(zipfile.ZipInfo(f"{key}/.zarray"), _file_of(array, ".zarray"))
    chunk = zipfile.ZipInfo(f"{key}/{_chunk_name(value)}")
    chunk.file_size = value.nbytes  # It decides whether the header has room for 64-bit sizes.
    with archive.open(chunk, "w") as member:
        return bundle.append(file, _encoded(array, value), member.write)


def _encoded(array: tensorstore.TensorStore, value: np.ndarray) -> Iterator[bytes]:
    """Give the chunk of `array` in parts. All of it at once would be a second copy in memory."""
    first, *rest = pieces.blocks(value)
    if not rest:
        yield _encode(first, array)
        return
    # Each part is encoded while the one before it is written.
    with concurrent.futures.ThreadPoolExecutor(1) as encoder:
        ahead = encoder.submit(_encode, first)
        for block in rest:
            ready, ahead = ahead, encoder.submit(_encode, block)
            yield ready.result()
        yield ahead.result()


def _encode(block: np.ndarray, array: tensorstore.TensorStore | None = None) -> bytes:
    array = _zarr_in_memory(block) if array is None else array
    array.write(block, can_reference_source_data_indefinitely=True).result()
    return _file_of(array, _chunk_name(block))


def _zarr_in_memory(like: np.ndarray) -> tensorstore.TensorStore:
    import tensorstore

    spec = {
        "driver": "zarr",
        "kvstore": "memory://",
        "metadata": {"chunks": like.shape, "compressor": None},
        "store_data_equal_to_fill_value": True,
    }
    return tensorstore.open(spec, create=True, dtype=like.dtype, shape=like.shape).result()


def _file_of(array: tensorstore.TensorStore, name: str) -> bytes:
    assert array.kvstore is not None
    return array.kvstore[name]


def _chunk_name(value: np.ndarray) -> str:
    return ".".join("0" * value.ndim) or "0"
