"""Making one op of those that prepare each example's bag of ids for a safe embedding lookup.

The graph drops the unusable ids, gives each empty example a default, and reads the example of each
id. Every one of those sizes depends on values, so the interpreter would cut the step at each. The
sum over a bag needs no cut either, since every example is then known to have one.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.graph import dtypes, shape_rules
from jflow.graph.context import Array, Context, Untraceable
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, Shape
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.primitives import primitive
from jflow.ir.rewriting import Builder, Constant, Pattern, new_node, rewrite
from jflow.ir.values import Kind, Origin, Value
from jflow.ops.arrays.gathering import take
from jflow.ops.sparse import coordinates, selection
from jflow.passes.target import Target

_INT32 = np.dtype(np.int32)
_DENSE_SHAPE = 2

_PLACES = Pattern("Reshape", Pattern("Where", "mask"), Constant("flat"))
_RETAINED = Pattern("GatherV2", "given", _PLACES, Constant("axis"))
_NOT_NEGATIVE = Pattern("GreaterEqual", "ids", Constant("zero"))
_SLICED = Pattern("StridedSlice", "indices", *map(Constant, ["begin", "end", "strides"]))
_FIRST_COLUMN = {
    "begin_mask": 1,
    "end_mask": 1,
    "ellipsis_mask": 0,
    "new_axis_mask": 0,
    "shrink_axis_mask": 2,
}
_COUNTED = {
    "SparseSegmentSum": "SparseSegmentSumWithNumSegments",
    "SparseSegmentMean": "SparseSegmentMeanWithNumSegments",
    "SparseSegmentSqrtN": "SparseSegmentSqrtNWithNumSegments",
}


def _bags_shapes(indices: Operand, values: Operand, shape: Operand, *rest: Operand) -> list[Shape]:
    if coordinates.count_and_rank(indices, None, shape)[1] == 0:
        raise ValueError("needs a tensor that has rows, not a scalar.")
    for operand, rank in zip((values, *rest), (1, 0, 1)):
        shape_rules.with_rank(operand, rank)
    return [(None,), (None,), (coordinates.static_sizes(shape) or (None,))[:1]]


def _traced_bags(
    cx: Context,
    indices: Array,
    values: Array,
    shape: Array,
    default: Array,
    mask: Array = None,
    *,
    op: Operation,
) -> list[Array]:
    mask = values >= 0 if mask is None else mask
    if not indices.shape[0] == values.shape[0] == mask.shape[0]:
        raise Untraceable("has indices and values that differ in number")
    sources, rows, empty = selection.traced_filling_order(cx, indices[:, 0], shape, mask, op)
    return [rows.astype(_INT32), selection.with_default(cx, values, default, sources), empty]


@primitive("Bags", shape=_bags_shapes, host=True, bounded=True, lowerings={"xla": _traced_bags})
def BAGS(
    cx: Context, indices: Array, values: Array, shape: Array, default: Array, mask: Array = None
) -> list[Array]:
    """Keep the values of a mask, or those that are not negative, and fill the empty rows.

    The results are the row of each value, the values, and whether each row was empty.
    """
    rows, kept = indices[:, 0], (values >= 0 if mask is None else mask).nonzero()[0]
    if not len(kept) == len(rows) == len(values) or (mask is not None and len(mask) != len(kept)):
        rows, values = take(cx, rows, kept), take(cx, values, kept)
    sources, rows, empty = selection.filling_order(cx, rows, shape)
    if sources is None:
        return [rows.astype(_INT32), values.copy(), empty]
    return [rows.astype(_INT32), selection.with_default(cx, values, default, sources), empty]


def fuse_bags(block: Block, target: Target) -> Block:
    if not {"SparseFillEmptyRows", "Where", "Unique"} <= block.op_types:
        return block
    # The fused node, by the indices that its rows are a column of, and by those rows.
    by_indices: dict[Value | None, Node] = {}
    by_rows: dict[Value, Node] = {}

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        if node.op.type == "SparseFillEmptyRows" and (fused := _fused(builder, node)):
            by_indices[node.outputs[0]] = by_rows[fused.outputs[0]] = fused
            # The old node stays for as long as anything needs its other results.
            indices, values, empty, places = node.outputs
            unused = values.with_shape(None), empty.with_shape(None)
            builder.add(node._replace(outputs=(indices, *unused, places)))
            return [indices, *builder.add(fused)[1:], places]
        if node.op.type == "Cast" and node.outputs[0].dtype == _INT32:
            fused = by_indices.get(_of_first_column(builder, node))
            return fused and fused.outputs[:1]
        if node.op.type in _COUNTED and len(node.outputs) == 1 and node.inputs[2] in by_rows:
            count = _size(builder, by_rows[node.inputs[2]].outputs[2], node)
            return [builder.emit(_COUNTED[node.op.type], *node.inputs, count, like=node.outputs[0])]
        return None

    return rewrite(block, rule)


def _fused(builder: Builder, node: Node) -> Node | None:
    """Make the node for a SparseFillEmptyRows, if it takes what `sparse_retain` gave."""
    if len(node.outputs) != 4 or node.outputs[1].kind is not Kind.NUMBERS:
        return None
    indices, values = (_retained(builder, value) for value in node.inputs[:2])
    if not (indices and values and indices["mask"] is values["mask"]):
        return None
    inputs = [indices["given"], values["given"], *node.inputs[2:]]
    test = _match(builder, values["mask"], _NOT_NEGATIVE)
    if not (test and test["ids"] is values["given"] and _equals(test["zero"], 0)):
        inputs.append(values["mask"])
    old = node.outputs[1:3]
    outputs = Value(_INT32, (None,)), *(value.with_shape(value.shape) for value in old)
    op = Op(BAGS, node.op.source, {}, len(inputs), [value.dtype for value in outputs])
    op.concrete = [_DENSE_SHAPE]
    return Node(op, tuple(inputs), outputs, node.after)


def _match(builder: Builder, value: Value, pattern: Pattern) -> dict[str, Value] | None:
    return (maker := builder.producer(value)) and builder.match(maker, pattern)


def _equals(value: Value, wanted: object) -> bool:
    return value.constant.tolist() == wanted


def _retained(builder: Builder, value: Value) -> dict[str, Value] | None:
    found, gather = _match(builder, value, _RETAINED), builder.producer(value)
    if not (found and gather) or gather.op.attrs["batch_dims"]:
        return None
    mask = found["mask"]
    is_vector = mask.dtype == bool and mask.shape is not None and len(mask.shape) == 1
    return (
        found if is_vector and _equals(found["flat"], [-1]) and _equals(found["axis"], 0) else None
    )


def _of_first_column(builder: Builder, cast: Node) -> Value | None:
    """Give the matrix whose first column a node casts, if it does that."""
    found = builder.match(cast, Pattern("Cast", _SLICED))
    sliced = builder.producer(cast.inputs[0])
    if not (found and sliced) or not _FIRST_COLUMN.items() <= sliced.op.attrs.items():
        return None
    is_first = _equals(found["begin"], [0, 0]) and _equals(found["strides"], [1, 1])
    return found["indices"] if is_first else None


def _size(builder: Builder, vector: Value, user: Node) -> Value:
    count = Value(_INT32, (), origin=Origin.SHAPES)
    node = new_node("Size", [vector], user.op.source, like=count, out_type=dtypes.int32)
    return builder.add(node._replace(outputs=(count,)))[0]
