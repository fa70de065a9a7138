"""Remembering the first whole pass over a dataset, in memory or in a file."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jflow._src.data.blocks import END, Block, Element, rows, stacked
from jflow._src.data.kernels.files import Records
from jflow._src.data.streams import Source, Stream, dataset_kernel
from jflow._src.formats import protos, records, tensor_proto
from jflow._src.graph import errors
from jflow._src.graph.context import Array, Context
from jflow._src.graph.operation import Operation
from jflow._src.platform import file_io
from jflow._src.platform.paths import local_path

# Runs of elements are joined up to this size, so that later passes move them in blocks.
_RUN_BYTES = 1 << 20


class Filling(Stream):
    """Passes elements on and gives them to a cache, which keeps them only if it gets them all."""

    def __init__(self, source: Source, cache: Any) -> None:
        self.input = source.open()
        self._cache = cache

    def read(self, cx: Context, count: int) -> Block:
        if block := self.input.read(cx, count):
            self._cache.add(block)
        else:
            self._cache.finish()
        return block

    def close(self) -> None:
        self._cache.abandon()
        super().close()


class _MemoryWriter:
    def __init__(self, done: list[list[Block]]) -> None:
        self._done = done
        self._runs: list[Block] = []
        self._recent: list[Block] = []
        self._bytes = 0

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
        self._done[:] = [self._runs]

    def abandon(self) -> None:
        self._runs, self._recent = [], []


class Replay(Stream):
    def __init__(self, runs: Sequence[Block]) -> None:
        self._runs = iter(runs)

    def read(self, cx: Context, count: int) -> Block:
        return next(self._runs, END)


class _FileWriter:
    """Writes a record for each array, under a private name until the pass is complete."""

    def __init__(self, path: str, is_sparse: Sequence[bool]) -> None:
        self._path, self._is_sparse = path, is_sparse
        self._partial = f"{path}.{uuid.uuid4().hex[:8]}.partial"
        self._writer: records.TFRecordWriter | None = None

    def _opened(self) -> records.TFRecordWriter:
        self._writer = self._writer or records.TFRecordWriter(self._partial)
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
        file_io.rename(self._partial, self._path, overwrite=True)

    def abandon(self) -> None:
        if self._writer is not None:
            self._writer.close()
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._partial)


def _cached_elements(path: str, is_sparse: Sequence[bool]) -> Any:
    found = map(protos.TensorProto.FromString, records.tf_record_iterator(path))
    arrays = map(tensor_proto.make_ndarray, found)
    while flat := list(itertools.islice(arrays, len(is_sparse) + 2 * sum(is_sparse))):
        yield _element(iter(flat), is_sparse)


def _element(arrays: Iterator[Array], is_sparse: Sequence[bool]) -> Element:
    return [np.fromiter(arrays, object, 3) if sparse else next(arrays) for sparse in is_sparse]


@dataset_kernel("CacheDataset")
def _cache(cx: Context, source: Source, filename: bytes, *, op: Operation) -> Source:
    done: list[list[Block]] = []
    path = f"{local_path(filename)}.jflow-cache"
    is_sparse = [dtype.name == "variant" for dtype in op._attrs["output_types"]]

    def in_memory() -> Stream:
        return Replay(done[0]) if done else Filling(source, _MemoryWriter(done))

    def in_file() -> Stream:
        if file_io.exists(path):
            return Records(_cached_elements(path, is_sparse), lambda cx, items: Block.of(items))
        return Filling(source, _FileWriter(path, is_sparse))

    return dataclasses.replace(source, stream=in_file if filename else in_memory)
