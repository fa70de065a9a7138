"""Remembering the first whole pass over a dataset, in memory or in a file."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import secrets
from collections.abc import Iterator, Sequence

import numpy as np

from jflow.data import places
from jflow.data.blocks import END, Block, Element, boxed
from jflow.data.kernels.files import Records
from jflow.data.streams import Source, State, Stream, dataset_kernel
from jflow.formats import protos, records, tensor_proto
from jflow.formats.checkpoints import files
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.platform import file_io, storage
from jflow.platform.paths import as_path, file_errors
from jflow.platform.rows import rows, stacked

# Runs of elements are joined up to this size, so that later passes move them in blocks.
_RUN_BYTES = 1 << 20
_INDEX = b"jflow cache 2\n"


class Cached(Stream):
    """Reads a cache that is whole, or else passes elements on and gives them to it."""

    saved = ("taken",)

    def __init__(self, source: Source, cache: _MemoryCache | _FileCache) -> None:
        self._source, self._cache, self._place = source, cache, places.current()
        self._taken = 0
        self._open(is_filling=not cache.is_whole())

    def _open(self, is_filling: bool) -> None:
        self._is_filling = is_filling
        self.input = (self._source if is_filling else Source(self._cache.stream)).open(self._place)

    def read(self, cx: Context, count: int) -> Block:
        block = self.input.read(cx, count)
        self._taken += block.size
        if self._is_filling and block:
            self._cache.add(block)
        elif self._is_filling:
            self._cache.finish()
        return block

    def close(self) -> None:
        self._cache.abandon()
        super().close()

    def save(self) -> State:
        return super().save() | {"part": self._cache.save() if self._is_filling else None}

    def resume(self, cx: Context, state: State) -> None:
        self.input.close()
        self._open(state["part"] is not None and self._cache.restore(state["part"], self._taken))
        if state["part"] is not None and not self._is_filling:
            # The pass has ended since the save, so the rest of it is in the cache.
            state["inputs"] = [self.input.save() | {"taken": self._taken}]


class _MemoryCache:
    """One pass's side of a cache, whose blocks are in `whole` once any pass has ended."""

    def __init__(self, whole: list[list[Block]]) -> None:
        self._whole = whole
        self._runs: list[Block] = []
        self._recent: list[Block] = []
        self._bytes = 0

    def is_whole(self) -> bool:
        return bool(self._whole)

    def stream(self) -> Stream:
        return Replay(self._whole[0])

    def add(self, block: Block) -> None:
        self._recent.append(block)
        self._bytes += block.size * block.element_bytes()
        if self._bytes >= _RUN_BYTES:
            self._end_run()

    def _end_run(self) -> None:
        if self._recent:
            run = Block.join(self._recent)
            columns = [c if (array := stacked(c)) is None else array for c in run.columns]
            self._runs.append(Block(columns, run.size))
        self._recent, self._bytes = [], 0

    def finish(self) -> None:
        self._end_run()
        self._whole[:] = [self._runs]

    def abandon(self) -> None:
        self._runs, self._recent = [], []

    def save(self) -> State:
        self._end_run()
        return {"runs": self._runs}

    def restore(self, state: State, count: int) -> bool:
        self._runs = state["runs"]
        return True


class Replay(Stream):
    saved = ("index",)

    def __init__(self, runs: Sequence[Block]) -> None:
        self._runs, self._index = runs, 0

    def read(self, cx: Context, count: int) -> Block:
        self._index += 1
        return self._runs[self._index - 1] if self._index <= len(self._runs) else END


class _FileCache:
    """Writes a record for each array, to a numbered part until the pass is complete.

    The files then get TensorFlow's names, since scripts look for those and remove them. The index
    only says that the data is jflow's: TensorFlow's would need an entry for each array in memory.

    Attributes:
      kept: the parts that saved positions refer to, which stay until the cache is whole.
    """

    def __init__(self, prefix: str, types: Sequence[DType]) -> None:
        self._prefix, self._types = prefix, types
        self._index, self._data = files.index_of(prefix), files.data_of(prefix, 0, 1)
        self._unindexed = f"{prefix}.jflow-cache"  # The same records, as version 1 named them.
        self._is_sparse = [dtype.name == "variant" for dtype in types]
        self._width = len(types) + 2 * sum(self._is_sparse)
        self._number = secrets.randbits(32)
        self._kept: list[int] = []
        self._writer: records.TFRecordWriter | None = None

    def is_whole(self) -> bool:
        return file_io.exists(self._index) or file_io.exists(self._unindexed)

    def stream(self) -> Stream:
        return Records(self._elements(), lambda cx, items: Block.of(items))

    def _arrays(self) -> Iterator[Array]:
        if file_io.exists(self._unindexed):
            return _recorded_arrays(self._unindexed)
        with file_errors(self._index), storage.open_file(self._index) as index:
            is_recorded = index.read(len(_INDEX)) == _INDEX
        return _recorded_arrays(self._data) if is_recorded else _tensorflow_arrays(self._prefix)

    def _elements(self) -> Iterator[Element]:
        arrays = self._arrays()
        while flat := list(itertools.islice(arrays, self._width)):
            parts = iter(flat)
            if len(flat) == self._width:
                element = [
                    np.fromiter(parts, object, 3) if s else next(parts) for s in self._is_sparse
                ]
                if all(part.dtype == dtype._numpy for part, dtype in zip(element, self._types)):
                    yield element
                    continue
            problem = (
                f"found elements of other types in the cache {self._prefix}.\n"
                "Remove its files, or give this dataset a cache of its own."
            )
            raise errors.InternalError(None, None, problem)

    def _part(self, number: int) -> str:
        return f"{self._data}.{number:08x}.partial"

    def _opened(self) -> records.TFRecordWriter:
        self._writer = self._writer or records.TFRecordWriter(self._part(self._number))
        return self._writer

    def add(self, block: Block) -> None:
        for element in zip(*map(rows, block.columns)):
            for part, is_sparse in zip(element, self._is_sparse):
                if is_sparse and np.shape(part) != (3,):
                    problem = "cannot write batched sparse tensors or datasets.\nCache earlier."
                    raise errors.UnimplementedError(None, None, problem)
                for array in part if is_sparse else [part]:
                    self._opened().write(tensor_proto.make_tensor_proto(array).SerializeToString())

    def finish(self) -> None:
        self._opened().close()
        file_io.rename(self._part(self._number), self._data, overwrite=True)
        with file_errors(self._index), files.replacing(self._index) as index:
            index.write(_INDEX)
        for number in self._kept:
            self._remove(number)

    def abandon(self) -> None:
        if self._writer is not None:
            self._writer.close()
            if self._number not in self._kept:
                self._remove(self._number)

    def _remove(self, number: int) -> None:
        with contextlib.suppress(errors.NotFoundError):
            file_io.remove(self._part(number))

    def save(self) -> State:
        self._opened().flush()
        if self._number not in self._kept:
            self._kept.append(self._number)
        return {"kept": self._kept}

    def restore(self, state: State, count: int) -> bool:
        """Start with the first `count` elements of a saved part, unless the cache is whole now."""
        if self.is_whole():
            return False
        self._kept = state["kept"]
        part = self._part(self._kept[-1])
        left = count * self._width
        for record in itertools.islice(records.tf_record_iterator(part), left):
            self._opened().write(record)
            left -= 1
        if left:
            problem = f"needs {count} elements from {part}.\nRestore without the iterator."
            raise errors.DataLossError(None, None, problem)
        return True


def _recorded_arrays(path: str) -> Iterator[Array]:
    found = map(protos.TensorProto.FromString, records.tf_record_iterator(path))
    return map(tensor_proto.make_ndarray, found)


def _tensorflow_arrays(prefix: str) -> Iterator[Array]:
    """Read a cache of TensorFlow's: a checkpoint whose keys sort by element and component."""
    from jflow.formats.checkpoints import store

    reader = store.open_checkpoint(prefix)
    for key in sorted(reader.get_variable_to_shape_map()):
        value = reader.get_tensor(key)
        yield boxed(value) if isinstance(value, bytes) else np.asarray(value)


@dataset_kernel("CacheDataset")
def _cache(cx: Context, source: Source, filename: bytes, *, op: Operation) -> Source:
    whole: list[list[Block]] = []

    def stream() -> Stream:
        if filename:
            return Cached(source, _FileCache(as_path(filename), op._attrs["output_types"]))
        return Cached(source, _MemoryCache(whole))

    return dataclasses.replace(source, stream=stream, memory=whole)
