"""The features of serialized Examples and SequenceExamples, as the parsing ops give them."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.formats import example_batches, protos
from jflow.graph import dtypes, errors
from jflow.graph.context import Array
from jflow.graph.dtypes import DType
from jflow.graph.shape_rules import Shape
from jflow.ops.parsing.columns import Column, Lengths
from jflow.ops.sparse import coordinates
from jflow.ops.strings.elements import encoded, quoted
from jflow.platform.rows import cut, padded

Keys = Sequence[str]

# Reading a batch's bytes takes this long however little it has.
_LEAST_MICROSECONDS = 50
# Records this large are mostly one string, such as an image, which protobuf copies sooner.
_LARGE_BYTES = 1 << 14
_STEP_BYTES = 16
_KINDS = {
    dtypes.string: example_batches.BYTES,
    dtypes.float32: example_batches.FLOATS,
    dtypes.int64: example_batches.INTEGERS,
}


class Records:
    """The serialized messages of one run.

    The ops for one record may be given a vector by the pass `vectorize`. Each result then has a row
    for each record, and is a list if its sizes vary.
    """

    def __init__(
        self, kind: Any, serialized: Array, names: Sequence[bytes] = (), is_batch: bool = True
    ) -> None:
        if len(names) not in (0, serialized.size):
            raise errors.invalid(f"has {len(names)} names for {serialized.size} records.")
        self._names, self._is_batch, self._is_single = names, is_batch, serialized.ndim == 0
        self._kind, self._records = kind, serialized.ravel().tolist()
        self._messages: list[Any] | None = None

    def _parse(self) -> list[Any]:
        if self._messages is not None:
            return self._messages
        messages = self._messages = []
        for record in self._records:
            try:
                messages.append(self._kind.FromString(record))
            except protos.DecodeError:
                raise errors.invalid(
                    f"cannot read {self._place(len(messages))} as a serialized "
                    f"{self._kind.DESCRIPTOR.name}: {quoted(record)}.\n"
                    "Check how the file was written."
                ) from None
        return messages

    def _place(self, index: int) -> str:
        if len(self._names) and self._names[index]:
            return f"the record {quoted(self._names[index])}"
        return "the record" if self._is_single else f"record {index} of the batch"

    def _reads_bytes(self, types: Sequence[DType], steps: int = 1) -> bool:
        """Say whether to pass over protobuf, which takes a microsecond or two for each Feature."""
        if not (types and self._records):
            return False
        if len(self._records[0]) > _LARGE_BYTES and dtypes.string in types and steps == 1:
            return False
        cost = len(self._records) * (2 + 3 * len(types) * steps // 2) + 3 * len(types)
        return cost >= _LEAST_MICROSECONDS and example_batches.is_worth_compiling(cost)

    @functools.cached_property
    def _batch(self) -> example_batches.Batch:
        return example_batches.Batch(self._records)

    def _sparse(self, parts: list[Array], sizes: Callable[[], list[Lengths]]) -> list[Array]:
        """Arrange a batch's sparse tensor. `sizes` gives each record's own dense shape."""
        if self._is_batch:
            return parts
        indices, values, shape = parts
        if self._is_single:
            return [indices[:, 1:], values, shape[1:]]
        counts = np.bincount(indices[:, 0], minlength=len(self._records)).tolist()
        return [cut(indices[:, 1:].copy(), counts), cut(values, counts), np.stack(sizes(), 1)]

    def features(
        self, attrs: Any, prefix: str, sparse_keys: Keys, dense_keys: Keys, defaults: list[Array]
    ) -> list[Array]:
        """Read the features of Examples, or with the prefix "context_" of SequenceExamples."""
        types = (*attrs[f"{prefix}sparse_types"], *attrs[f"T{prefix}dense"])
        columns = self._columns((*sparse_keys, *dense_keys), types, len(sparse_keys), bool(prefix))
        sparse = list(map(self._sparse_feature, columns[: len(sparse_keys)]))
        dense = map(self._dense, columns[len(sparse) :], attrs[f"{prefix}dense_shapes"], defaults)
        return [*itertools.chain.from_iterable(zip(*sparse)), *dense]

    def _sparse_feature(self, column: Column) -> list[Array]:
        return self._sparse(column.sparse(), lambda: [column.lengths])

    def _dense(self, column: Column, shape: Shape, default: Array) -> Array:
        if self._is_single:
            return column.dense(shape, default)[0, ...]
        if self._is_batch or None not in shape:
            return column.dense(shape, default)
        counts = column.strides(shape)
        return cut(column.values.reshape(-1, *shape[1:]), counts)

    def _columns(
        self, keys: tuple[str, ...], types: tuple[DType, ...], sparse: int, is_context: bool
    ) -> list[Column]:
        if self._reads_bytes(types):
            with contextlib.suppress(example_batches.Unusual):
                found = self._batch.features(_wanted(keys, types, sparse))
                return [Column(key, self._place, *each) for key, each in zip(keys, found)]
        maps = [(m.context if is_context else m.features).feature for m in self._parse()]
        return [
            Column.of(key, dtype, [features.get(key) for features in maps], self._place)
            for key, dtype in zip(keys, types)
        ]

    def feature_lists(
        self, attrs: Any, sparse_keys: Keys, dense_keys: Keys, optional: Keys
    ) -> list[Array]:
        types = (*attrs["feature_list_sparse_types"], *attrs["feature_list_dense_types"])
        required = set(dense_keys).difference(optional)
        found = self._steps((*sparse_keys, *dense_keys), types, len(sparse_keys), required)
        sparse = list(itertools.starmap(self._sparse_steps, found[: len(sparse_keys)]))
        dense: list[Array] = []
        lengths = []
        for (column, counts), shape in zip(
            found[len(sparse) :], attrs["feature_list_dense_shapes"]
        ):
            rows = column.dense(shape)
            if self._is_batch:
                dense.append(padded(rows, counts, b"" if rows.dtype.hasobject else 0))
                lengths.append(np.array(counts, np.int64))
            else:
                dense.append(rows if self._is_single else cut(rows, counts))
        return [*itertools.chain.from_iterable(zip(*sparse)), *dense, *lengths]

    def _sparse_steps(self, column: Column, counts: Lengths) -> list[Array]:
        steps, outer = coordinates.left_aligned(counts)
        places, values, inner = column.sparse()
        indices = np.concatenate([steps[places[:, 0]], places[:, 1:]], 1)

        def sizes() -> list[Lengths]:
            return [counts, padded(np.asarray(column.lengths), counts, 0).max(1, initial=0)]

        return self._sparse([indices, values, np.append(outer, inner[1])], sizes)

    def _steps(
        self, keys: tuple[str, ...], types: tuple[DType, ...], sparse: int, required: set[str]
    ) -> list[tuple[Column, Lengths]]:
        """Put each key's steps from every record in one column, and count those of each record."""
        guess = 2 + sum(map(len, self._records[:1])) // (_STEP_BYTES * len(keys) + 1)
        if self._reads_bytes(types, guess):
            with contextlib.suppress(example_batches.Unusual):
                found, steps = self._batch.feature_lists(_wanted(keys, types, sparse))
                is_absent = (steps == example_batches.ABSENT).any(1).tolist()
                if required.isdisjoint(itertools.compress(keys, is_absent)):
                    return [
                        (Column(key, functools.partial(self._step_place, counts), *each), counts)
                        for key, each, counts in zip(keys, found, np.maximum(steps, 0))
                    ]
        return [self._parsed_steps(key, dtype, key in required) for key, dtype in zip(keys, types)]

    def _parsed_steps(self, key: str, dtype: DType, is_required: bool) -> tuple[Column, Lengths]:
        lists = [message.feature_lists.feature_list.get(key) for message in self._parse()]
        if is_required and None in lists:
            raise errors.invalid(
                f"found no feature list '{key}' in {self._place(lists.index(None))}.\n"
                "Check the key's spelling, or pass allow_missing=True to read it as empty."
            )
        steps = [found.feature[:] if found else () for found in lists]
        counts, features = list(map(len, steps)), list(itertools.chain.from_iterable(steps))
        return Column.of(key, dtype, features, functools.partial(self._step_place, counts)), counts

    def _step_place(self, counts: Lengths, index: int) -> str:
        record, step = coordinates.left_aligned(counts)[0][index]
        return f"step {step} of {self._place(record)}"


@functools.lru_cache(64)
def _wanted(keys: tuple[str, ...], types: tuple[DType, ...], sparse: int) -> example_batches.Wanted:
    kinds = tuple(_KINDS[dtype] for dtype in types)
    return example_batches.Wanted(tuple(map(encoded, keys)), kinds, sparse)
