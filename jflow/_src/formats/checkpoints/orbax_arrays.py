"""A flat dictionary of NumPy arrays in an orbax directory.

Orbax writes it. Reading goes straight to TensorStore, orbax's storage engine, which loads one
array at a time and spares a program that only restores the import of orbax and of JAX.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import logging
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow._src.formats.checkpoints import files, forks
from jflow._src.graph import errors
from jflow._src.platform.interrupts import Deferral

# Bounds the buffers that a large array needs on its way to and from the disk.
_CHUNK_BYTES = 16 << 20
_CACHE_BYTES = 4 << 20
_UNCOMPRESSED = {"metadata": {"compressor": None}, "store_data_equal_to_fill_value": True}


class Directory:
    def __init__(self, path: str) -> None:
        self.path = path
        self._absolute = os.path.abspath(path)

    @functools.cached_property
    def _size(self) -> int:
        walk = os.walk(self._absolute)
        return sum(os.path.getsize(os.path.join(top, n)) for top, _, names in walk for n in names)

    @functools.cached_property
    def _store(self) -> Any:
        import tensorstore

        if not os.path.isdir(self._absolute):
            raise errors.NotFoundError(
                None,
                None,
                f"The checkpoint's data directory {self.path} is missing.\n"
                "A checkpoint is all of PREFIX.*, directories included: copy it with `cp -r`.",
            )
        spec = {"driver": "ocdbt", "base": {"driver": "file", "path": self._absolute + "/"}}
        context = tensorstore.Context({"cache_pool": {"total_bytes_limit": _CACHE_BYTES}})
        return tensorstore.KvStore.open(spec, context=context).result()

    def read(self, key: str) -> np.ndarray:
        """Load one array. Raises ValueError if it is absent or damaged."""
        if forks.needs_deputy():
            return forks.call(Directory.read, Directory(self._absolute), key)
        import tensorstore

        try:
            opening = tensorstore.open({"driver": "zarr"}, kvstore=self._store / f"{key}/")
            array: Any = opening.result()
            if array.size * array.dtype.numpy_dtype.itemsize > self._size:
                raise ValueError("it is larger than all the files together")
            value = np.empty(array.shape, array.dtype.numpy_dtype)
            if not value.ndim:
                return array.read().result()
            # Left to itself, TensorStore would fetch every chunk before copying any.
            rows = array.chunk_layout.read_chunk.shape[0]
            for start in range(0, len(value), rows):
                part = slice(start, min(start + rows, len(value)))
                tensorstore.array(value[part], copy=False, write=True).write(array[part]).result()
            return value
        except ValueError as error:
            raise ValueError(f"'{key}' cannot be read ({_summary(error)})") from None


def write(path: str, arrays: dict[str, np.ndarray]) -> None:
    """Make the directory `path`, or raise OSError and leave nothing behind."""
    path = os.path.abspath(path)
    try:
        with Deferral():  # Orbax's event loop and threads do not expect Ctrl-C.
            forks.call(_save, path, arrays)
    except (ValueError, OSError) as error:
        files.discard(path + ".orbax-checkpoint-tmp")
        files.discard(path)
        if isinstance(error, OSError):
            raise
        # TensorStore reports a full disk as a ValueError that quotes the system's code.
        code = re.search(r"os_error_code='(\d+)'", str(error))
        raise OSError(int(code[1]) if code else errno.EIO, _summary(error), path) from None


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
def _save(path: str, arrays: dict[str, np.ndarray]) -> None:
    import jax
    import orbax.checkpoint as ocp
    import tensorstore

    class Unsynced(ocp.type_handlers.NumpyHandler):
        """Like TensorFlow, leaves it to the system to bring the data to the disk."""

        async def serialize(self, values: Any, infos: Any, args: Any = None) -> Any:
            context = tensorstore.Context({"file_io_sync": False}, parent=infos[0].ts_context)
            infos = [info.replace(ts_context=context) for info in infos]
            if me == 0:
                return await super().serialize(values, infos, args)
            # Orbax takes a NumPy array to be replicated, and would leave it to process 0.
            for value, info in zip(values, infos):
                await _write_array(value, info, me)
            return []

        async def _open_and_write(self, *args: Any, **kwargs: Any) -> None:
            # Orbax would stop at the first failure, while other writes still make files.
            try:
                await super()._open_and_write(*args, **kwargs)
            except ValueError as error:
                failures.append(error)

    failures: list[ValueError] = []
    # Unless told that it is alone, a process waits for the others or leaves the work to the first.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    uncopied = Unsynced(deepcopy_host_arrays=False)
    registry = ocp.type_handlers.create_type_handler_registry((np.ndarray, uncopied))
    handler = ocp.PyTreeCheckpointHandler(
        use_compression=False, multiprocessing_options=alone, type_handler_registry=registry
    )
    chunks = dict.fromkeys(arrays, ocp.SaveArgs(chunk_byte_size=_CHUNK_BYTES))
    try:
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            checkpointer.save(path, args=ocp.args.PyTreeSave(arrays, save_args=chunks))
    finally:
        if failures:
            raise failures[0]
    # Orbax finds each process's part by a glob, which matches nothing if `path` has brackets. It
    # then skips the merge and reports success. The only part is the whole, so move it up.
    if not os.path.exists(os.path.join(path, "manifest.ocdbt")):
        part = os.path.join(path, f"ocdbt.process_{me}")
        for name in os.listdir(part):
            os.rename(os.path.join(part, name), os.path.join(path, name))
        os.rmdir(part)


async def _write_array(value: np.ndarray, info: Any, process: int) -> None:
    import tensorstore

    await info.await_path_creation()
    base = {"driver": "file", "path": f"{info.parent_dir}/ocdbt.process_{process}/"}
    store = {"driver": "ocdbt", "base": base, "path": f"{info.name}/"}
    array = await tensorstore.open(
        {"driver": "zarr", "kvstore": store, **_UNCOMPRESSED},
        create=True,
        dtype=value.dtype,
        shape=value.shape,
        chunk_layout=tensorstore.ChunkLayout(chunk_elements=_CHUNK_BYTES // value.itemsize),
        context=info.ts_context,
    )
    await array.write(value)


def _summary(error: Exception) -> str:
    """Drop the source locations and specs that follow TensorStore's messages."""
    return re.split(r" \[(?:source locations|tensorstore_spec|os_error_code)", str(error))[0]
