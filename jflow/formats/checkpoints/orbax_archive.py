"""A bundle's data file that is also an orbax checkpoint, as an uncompressed zip archive.

An uncompressed Zarr array of one chunk is its values in C order, which is what a bundle's index
points at. Orbax describes the tree, and its storage engine, TensorStore, each array. Both are asked
once, since a program saves the same variables again and again. The values go straight into the
archive: a directory that was zipped afterwards would take twice the time and twice the room.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import re
import tempfile
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from jflow.formats import crc
from jflow.formats.checkpoints import bundle, files, forks, plain_zip
from jflow.formats.checkpoints.bundle import Extent
from jflow.formats.checkpoints.pieces import Box, Piece, Sizes
from jflow.graph import collector

if TYPE_CHECKING:
    import orbax.checkpoint

_PLAIN_KEY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_ORBAX_FILE = re.compile(
    r"(_METADATA|_CHECKPOINT_METADATA|_sharding|_strings\.json|array_metadatas|checkpoint"
    r"|commit_success\.txt|manifest\.ocdbt)(/|$)"
)
_CHUNK_NAME = re.compile(r"/0(\.0)*(?=/|$)")
_LONGEST_FILE_NAME = 255


_Leaf = tuple[str, Box | None, bool]
"""A piece's name, its box unless it is whole, and whether it is empty. Orbax has no such arrays."""


def write(path: str, stored: list[Piece]) -> list[Extent]:
    """Write a data file, wait until the disk has it, and say where each piece lies in it."""
    leaves = [(p.name, None if p.is_whole else p.box, bundle.is_empty(p)) for p in stored]
    keys, metadata = _tree(tuple(leaves))
    with files.durable(path) as file:
        archive = plain_zip.Archive(file)
        extents = [
            bundle.write_value(piece, functools.partial(_append_array, archive, file, key))
            if key
            else bundle.NO_BYTES
            for piece, key in zip(stored, keys)
        ]
        for name, content in metadata.items():
            archive.add(name.encode(), content)
        archive.finish()
    return extents


@functools.lru_cache(8)
def _tree(leaves: tuple[_Leaf, ...]) -> tuple[list[bytes | None], dict[str, bytes]]:
    """Give the key of each leaf that has an array, and orbax's files for them."""
    keys = [None if is_empty else key for key, (*_, is_empty) in zip(_keys(leaves), leaves)]
    arrays = list(filter(None, keys))
    metadata = forks.call_where_possible(_describe_tree, arrays) if arrays else {}
    return [key.encode() if key else None for key in keys], metadata


def _keys(leaves: Sequence[_Leaf]) -> Iterator[str]:
    """Name each piece's array. Orbax treats a key as a path, so a name that is none is escaped."""
    names = {name for name, _, _ in leaves}
    for key, box, _ in leaves:
        if (
            not _PLAIN_KEY.fullmatch(key)
            or ".." in key  # Some tools will not unpack such a name.
            or _ORBAX_FILE.match(key)
            or any(key[: chunk.start()] in names for chunk in _CHUNK_NAME.finditer(key))
        ):
            key = "=" + urllib.parse.quote(key, safe="").replace("%", "=").replace("..", ".=2E")
        if box is not None:
            key += "@" + ",".join(f"{start}+{length}" for start, length in box)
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
def _describe_tree(keys: list[str]) -> dict[str, bytes]:
    prepare()
    import jax
    import orbax.checkpoint as ocp

    class Elsewhere(ocp.type_handlers.NumpyHandler):
        """Leaves an array to be put where the stock handler will look for it."""

        async def serialize(self, *_: object, **__: object) -> list[ocp.Future]:
            return []

    # Unless told that it is alone, a process waits for the others or leaves the work to the first.
    me = jax.process_index()
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=False,
        multiprocessing_options=ocp.options.MultiprocessingOptions(
            primary_host=me, active_processes={me}
        ),
        type_handler_registry=ocp.type_handlers.create_type_handler_registry(
            (np.ndarray, Elsewhere())
        ),
    )
    with tempfile.TemporaryDirectory(prefix="jflow-") as folder, contextlib.closing(handler):
        _run_save(handler, folder, ocp.args.PyTreeSave(dict.fromkeys(keys, np.zeros(()))))
        return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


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


def _append_array(
    archive: plain_zip.Archive, file: BinaryIO, key: bytes, value: np.ndarray
) -> Extent:
    chunk_name, description = _zarr(value.shape, value.dtype)
    archive.add(key + b"/.zarray", description)
    if value.nbytes < files.LEAST_WRITEBACK_BYTES:
        content = value.tobytes()
        return Extent(archive.add(key + chunk_name, content), len(content), crc.crc32c(content))
    with archive.member(key + chunk_name, value.nbytes) as write:
        return bundle.append(file, value, write)


@functools.lru_cache(4096)
def _zarr(shape: Sizes, dtype: np.dtype) -> tuple[bytes, bytes]:
    """Give the name of an array's one chunk, and the content of its `.zarray` file."""
    name = "/" + (".".join("0" * len(shape)) or "0")
    return name.encode(), forks.call_where_possible(_describe_array, shape, dtype)


def _describe_array(shape: Sizes, dtype: np.dtype) -> bytes:
    import tensorstore

    metadata = {"chunks": shape, "compressor": None}
    spec = {"driver": "zarr", "kvstore": "memory://", "metadata": metadata}
    store = tensorstore.open(spec, create=True, dtype=dtype, shape=shape).result().kvstore
    assert store is not None
    return store[".zarray"]
