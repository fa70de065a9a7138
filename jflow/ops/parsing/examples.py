"""The kernels that parse Example and SequenceExample messages."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.formats import protos
from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.parsing.records import Keys, Records
from jflow.ops.sparse import coordinates
from jflow.ops.strings.elements import decoded, each, quoted

no_gradient(
    "ParseExample",
    "ParseSingleExample",
    "ParseSequenceExample",
    "ParseSingleSequenceExample",
    "DecodeJSONExample",
)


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
    records = Records(protos.Example, serialized, names)
    return records.features(op._attrs, "", _keys(sparse_keys), _keys(dense_keys), defaults)


@kernel("ParseSingleExample", shape=_shape_rule(0, is_sequence=False))
def _parse_single_example(
    cx: Context, serialized: Array, defaults: list[Array], *, op: Operation
) -> list[Array]:
    attrs, records = op._attrs, Records(protos.Example, serialized, is_batch=False)
    return records.features(attrs, "", attrs["sparse_keys"], attrs["dense_keys"], defaults)


@kernel("ParseSequenceExample", shape=_shape_rule(1, is_sequence=True))
def _parse_sequence_example(
    cx: Context, serialized: Array, names: Array, defaults: list[Array], *, op: Operation
) -> list[Array]:
    attrs, records = op._attrs, Records(protos.SequenceExample, serialized, names)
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
    records = Records(protos.SequenceExample, serialized, [name.item()] * serialized.size, False)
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
