"""The kernels that parse Example and SequenceExample messages."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from jflow.formats import example_batches, protos
from jflow.graph import dtypes, errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.parsing.columns import Column, padded
from jflow.ops.sparse import coordinates
from jflow.ops.strings.elements import decoded, each, encoded, quoted

no_gradient(
    "ParseExample",
    "ParseSingleExample",
    "ParseSequenceExample",
    "ParseSingleSequenceExample",
    "DecodeJSONExample",
)

Keys = Sequence[str]

# From this many records on, array operations on their bytes are quicker than protobuf's objects.
_MANY = 32
_KINDS = {
    dtypes.string: example_batches.BYTES,
    dtypes.float32: example_batches.FLOATS,
    dtypes.int64: example_batches.INTEGERS,
}


class _Records:
    """The parsed messages of one run. A scalar `serialized` gives results with no batch axis."""

    def __init__(self, kind: Any, serialized: Array, names: Sequence[bytes] = ()) -> None:
        if len(names) not in (0, serialized.size):
            raise errors.invalid(f"has {len(names)} names for {serialized.size} records.")
        self._names, self._is_single = names, serialized.ndim == 0
        self._kind, self._records = kind, serialized.ravel().tolist()
        self._messages: list[Any] = []

    def _parse(self) -> list[Any]:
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

    def _arranged(self, sparse: list[list[Array]], dense: list[Array]) -> list[Array]:
        if self._is_single:
            sparse = [[indices[:, 1:], values, shape[1:]] for indices, values, shape in sparse]
            dense = [values[0, ...] for values in dense]
        return [*itertools.chain.from_iterable(zip(*sparse)), *dense]

    def features(
        self, attrs: Any, prefix: str, sparse_keys: Keys, dense_keys: Keys, defaults: list[Array]
    ) -> list[Array]:
        """Read the features of Examples, or with the prefix "context_" of SequenceExamples."""
        types = [*attrs[f"{prefix}sparse_types"], *attrs[f"T{prefix}dense"]]
        columns = iter(self._columns(list(zip([*sparse_keys, *dense_keys], types)), bool(prefix)))
        sparse = [next(columns).sparse() for _ in sparse_keys]
        dense = map(Column.dense, columns, attrs[f"{prefix}dense_shapes"], defaults)
        return self._arranged(sparse, list(dense))

    def _columns(self, wanted: list[tuple[str, DType]], is_context: bool) -> Iterable[Column]:
        if wanted and len(self._records) >= _MANY and not is_context:
            kinds = [(encoded(key), _KINDS[dtype]) for key, dtype in wanted]
            with contextlib.suppress(example_batches.Unusual):
                found = example_batches.read_features(self._records, kinds)
                return [Column(key, self._place, *each) for (key, _), each in zip(wanted, found)]
        maps = [(m.context if is_context else m.features).feature for m in self._parse()]
        return (
            Column.of(key, dtype, [features.get(key) for features in maps], self._place)
            for key, dtype in wanted
        )

    def feature_lists(
        self, attrs: Any, sparse_keys: Keys, dense_keys: Keys, optional: Keys
    ) -> list[Array]:
        sparse, dense, lengths = [], [], []
        for key, dtype in zip(sparse_keys, attrs["feature_list_sparse_types"]):
            column, counts = self._steps(key, dtype, is_optional=True)
            steps, outer = coordinates.left_aligned(counts)
            places, values, inner = column.sparse()
            indices = np.concatenate([steps[places[:, 0]], places[:, 1:]], 1)
            sparse.append([indices, values, np.append(outer, inner[1])])
        kinds = zip(attrs["feature_list_dense_types"], attrs["feature_list_dense_shapes"])
        for key, (dtype, shape) in zip(dense_keys, kinds):
            column, counts = self._steps(key, dtype, key in optional)
            dense.append(padded(column.dense(shape), counts, b"" if dtype is dtypes.string else 0))
            lengths.append(np.array(counts, np.int64))
        return self._arranged(sparse, dense) + ([] if self._is_single else lengths)

    def _steps(self, key: str, dtype: Any, is_optional: bool) -> tuple[Column, list[int]]:
        """Put the steps of every record in one column, and count those of each."""
        lists = [message.feature_lists.feature_list.get(key) for message in self._messages]
        if not is_optional and None in lists:
            raise errors.invalid(
                f"found no feature list '{key}' in {self._place(lists.index(None))}.\n"
                "Check the key's spelling, or pass allow_missing=True to read it as empty."
            )
        steps = [found.feature if found else () for found in lists]
        counts = list(map(len, steps))

        def place(index: int) -> str:
            record, step = coordinates.left_aligned(counts)[0][index]
            return f"step {step} of {self._place(record)}"

        return Column.of(key, dtype, list(itertools.chain.from_iterable(steps)), place), counts


def _keys(tensors: Any) -> Keys:
    return [decoded(key.item()) for key in tensors]


def _output_shapes(op: Operation, prefix: str, leading: Shape) -> list[Shape]:
    count = len(op._attrs[f"{prefix}sparse_types"])
    sparse = coordinates.sparse_shapes(None, len(leading) + 1) * count
    dense = [(*leading, *shape) for shape in op._attrs[f"{prefix}dense_shapes"]]
    return sparse[0::3] + sparse[1::3] + sparse[2::3] + dense


def _shape_rule(rank: int, is_sequence: bool) -> Callable[..., list[Shape]]:
    def rule(serialized: Operand, *_: Any, op: Operation) -> list[Shape]:
        batch = shape_rules.with_rank(serialized, rank)
        if not is_sequence:
            return _output_shapes(op, "", batch)
        lengths = [batch] * len(op._attrs["feature_list_dense_types"]) if rank else []
        steps = _output_shapes(op, "feature_list_", (*batch, None))
        return _output_shapes(op, "context_", batch) + steps + lengths

    return rule


@kernel("ParseExample", shape=_shape_rule(1, is_sequence=False))
def _parse_example(
    cx: Context,
    serialized: Array,
    names: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    defaults: list[Array],
    *,
    op: Operation,
) -> list[Array]:
    records = _Records(protos.Example, serialized, names)
    return records.features(op._attrs, "", _keys(sparse_keys), _keys(dense_keys), defaults)


@kernel("ParseSingleExample", shape=_shape_rule(0, is_sequence=False))
def _parse_single_example(
    cx: Context, serialized: Array, defaults: list[Array], *, op: Operation
) -> list[Array]:
    attrs, records = op._attrs, _Records(protos.Example, serialized)
    return records.features(attrs, "", attrs["sparse_keys"], attrs["dense_keys"], defaults)


@kernel("ParseSequenceExample", shape=_shape_rule(1, is_sequence=True))
def _parse_sequence_example(
    cx: Context, serialized: Array, names: Array, defaults: list[Array], *, op: Operation
) -> list[Array]:
    attrs, records = op._attrs, _Records(protos.SequenceExample, serialized, names)
    context_keys = attrs["context_sparse_keys"], attrs["context_dense_keys"]
    list_keys = attrs["feature_list_sparse_keys"], attrs["feature_list_dense_keys"]
    optional = attrs["feature_list_dense_missing_assumed_empty"]
    context = records.features(attrs, "context_", *context_keys, defaults)
    return context + records.feature_lists(attrs, *list_keys, optional)


@kernel("ParseSingleSequenceExample", shape=_shape_rule(0, is_sequence=True))
def _parse_single_sequence_example(
    cx: Context, serialized: Array, optional: Array, *rest: Any, op: Operation
) -> list[Array]:
    *key_lists, defaults, name = rest
    sparse, dense, sparse_lists, dense_lists = map(_keys, key_lists)
    records = _Records(protos.SequenceExample, serialized, name.ravel())
    context = records.features(op._attrs, "context_", sparse, dense, defaults)
    may_be_absent = [decoded(key) for key in optional]
    return context + records.feature_lists(op._attrs, sparse_lists, dense_lists, may_be_absent)


@kernel("DecodeJSONExample", shape=shape_rules.unchanged)
def _decode_json_example(cx: Context, texts: Array) -> Array:
    from google.protobuf import json_format

    def convert(text: bytes) -> bytes:
        try:
            return json_format.Parse(decoded(text), protos.Example()).SerializeToString()
        except json_format.ParseError as error:
            raise errors.invalid(f"cannot read {quoted(text)} as an Example: {error}") from None

    return each(convert, texts)
