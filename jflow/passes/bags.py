"""Doing a sparse embedding lookup, which pools a bag of ids for each example, in fewer ops.

The graph drops the unusable ids, gives each empty example a default, finds the distinct ids, and
pools their rows. Each of those sizes depends on values, so the interpreter would cut the step at
each. The first two become one op, after which the number of examples is known. Unique goes if the
gradient only reaches an op that adds up repeated rows anyway, which it does in the same order.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence

import numpy as np

from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.rewriting import Builder, Constant, Pattern, rewrite
from jflow.ir.values import Kind, Value
from jflow.ops.updates.forms import SUM_DUPLICATES
from jflow.passes.bag_ops import BAGS, DENSE_SHAPE, POOL, POOL_BAGS, SHARES
from jflow.passes.dead_code import remove_dead_code
from jflow.passes.target import Target

_INT32 = np.dtype(np.int32)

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
_POOLS = {f"SparseSegment{kind}": kind for kind in ("Sum", "Mean", "SqrtN")}
_POOL_GRADIENTS = {f"SparseSegment{kind}Grad": kind for kind in ("Mean", "SqrtN")}


def fuse_bags(block: Block, target: Target) -> Block:
    if "Unique" not in block.op_types or block.op_types.isdisjoint([*_POOLS, "SegmentSum"]):
        return block
    fused = rewrite(block, rule := _Fusion(()))
    # To go round a Unique that something else needs would only gather twice.
    left = {node.op for each in remove_dead_code(fused).walk() for node in each.nodes}
    return rewrite(block, _Fusion(left)) if left & rule.bypassed else fused


class _Fusion:
    def __init__(self, needed: Container[Op]) -> None:
        self.bypassed: set[Op] = set()
        self._needed = needed
        # Each node of `BAGS`, by the indices that its rows are a column of, and by those rows.
        self._by_indices: dict[Value | None, Node] = {}
        self._by_rows: dict[Value, Node] = {}

    def __call__(self, builder: Builder, node: Node) -> Sequence[Value] | None:
        op_type = node.op.type
        if len(node.inputs) != node.op.arity:
            return None  # It may be dead.
        if op_type == "SparseFillEmptyRows":
            return self._bags(builder, node)
        if op_type == "Cast" and self._by_indices and node.outputs[0].dtype == _INT32:
            fused = self._by_indices.get(_of_first_column(builder, node))
            return fused and fused.outputs[:1]
        if SUM_DUPLICATES in node.op.attrs or op_type == "UnsortedSegmentSum":
            return self._of_terms(builder, node)
        if len(node.outputs) != 1:
            return None
        if op_type == "ResourceGather":
            return _as_pure_gather(builder, node)
        if op_type in _POOLS:
            return self._pool_of_gathered(builder, node)
        if op_type == "SegmentSum" and node.inputs[1] in self._by_rows:
            return self._pool(builder, node, "Sum", *node.inputs)
        rows = self._gathered_at_once(builder, *node.inputs[:2]) if _gathers_rows(node) else None
        return None if rows is None else [rows]

    def _bags(self, builder: Builder, node: Node) -> Sequence[Value] | None:
        if (fused := _fused(builder, node)) is None:
            return None
        self._by_indices[node.outputs[0]] = self._by_rows[fused.outputs[0]] = fused
        # The old node stays for as long as anything needs its other results.
        indices, values, empty, places = node.outputs
        unused = values.with_shape(None), empty.with_shape(None)
        builder.add(node._replace(outputs=(indices, *unused, places)))
        return [indices, *builder.add(fused)[1:], places]

    def _pool_of_gathered(self, builder: Builder, node: Node) -> Sequence[Value] | None:
        data, places, ids = node.inputs
        rows = self._gathered_at_once(builder, data, places)
        if rows is None and ids in self._by_rows:
            rows = builder.emit("Gather", data, places, like=_some_rows(data))
        return None if rows is None else self._pool(builder, node, _POOLS[node.op.type], rows, ids)

    def _pool(
        self, builder: Builder, node: Node, kind: str, rows: Value, ids: Value
    ) -> list[Value]:
        empty = self._by_rows[ids].outputs[2:] if ids in self._by_rows else ()
        pool = POOL_BAGS if empty else POOL
        return [builder.emit(pool, rows, ids, *empty, like=node.outputs[0], kind=kind)]

    def _unique(self, builder: Builder, distinct: Value, places: Value) -> Node | None:
        node = builder.producer(distinct)
        if node is None or node.op.type != "Unique" or node.outputs != (distinct, places):
            return None
        if node.op in self._needed or distinct not in builder.original.producers:
            return None
        self.bypassed.add(node.op)
        return node

    def _gathered_at_once(self, builder: Builder, rows: Value, places: Value) -> Value | None:
        """Give `rows[places]` as one gather, if those are the rows of the distinct ids."""
        gather = builder.producer(rows)
        if gather is None or not _gathers_rows(gather):
            return None
        table, distinct, *axis = gather.inputs
        if _is_remote(builder, table) or not (unique := self._unique(builder, distinct, places)):
            return None
        inputs, after = (table, unique.inputs[0], *axis), (*gather.after, *unique.after)
        return builder.add(Node(gather.op, inputs, (_some_rows(rows),), after))[0]

    def _of_terms(self, builder: Builder, node: Node) -> Sequence[Value] | None:
        """Give an op that adds up repeated rows their terms, in place of the totals."""
        for at, (totals, distinct) in enumerate(itertools.pairwise(node.inputs)):
            adding = builder.producer(totals)
            if adding is None or adding.op.type not in ("UnsortedSegmentSum", *_POOL_GRADIENTS):
                continue
            terms, places, *rest = adding.inputs
            if len(adding.outputs) == 1 and (unique := self._unique(builder, distinct, places)):
                if kind := _POOL_GRADIENTS.get(adding.op.type):
                    terms = builder.emit(SHARES, terms, rest[0], like=_some_rows(terms), kind=kind)
                inputs = *node.inputs[:at], terms, unique.inputs[0], *node.inputs[at + 2 :]
                after = tuple(dict.fromkeys(node.after + adding.after + unique.after))
                return builder.add(node._replace(inputs=inputs, after=after))
        return None


def _gathers_rows(node: Node) -> bool:
    if node.op.type not in ("Gather", "GatherV2") or len(node.outputs) != 1:
        return False
    return not node.op.attrs.get("batch_dims") and all(_equals(x, 0) for x in node.inputs[2:])


def _is_remote(builder: Builder, table: Value) -> bool:
    """Say whether another task holds a table, which should send each row only once."""
    read = builder.producer(table)
    return read is not None and any(variable.is_remote for variable in read.op.reads)


def _as_pure_gather(builder: Builder, node: Node) -> list[Value] | None:
    """A ResourceGather of distinct ids would stay even if nothing used it."""
    table, ids = node.inputs
    maker = builder.producer(ids)
    if not (maker and maker.op.type == "Unique") or node.op.attrs["batch_dims"]:
        return None
    if _is_remote(builder, table):
        return None
    return [builder.emit("Gather", table, ids, like=node.outputs[0])]


def _some_rows(like: Value) -> Value:
    return Value(like.dtype, like.shape and (None, *like.shape[1:]), like.kind)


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
    op.concrete = [DENSE_SHAPE]
    return Node(op, tuple(inputs), outputs, node.after)


def _match(builder: Builder, value: Value, pattern: Pattern) -> dict[str, Value] | None:
    return (maker := builder.producer(value)) and builder.match(maker, pattern)


def _equals(value: Value, wanted: object) -> bool:
    return value.constant is not None and value.constant.tolist() == wanted


def _retained(builder: Builder, value: Value) -> dict[str, Value] | None:
    found, gather = _match(builder, value, _RETAINED), builder.producer(value)
    if not (found and gather and _gathers_rows(gather) and _equals(found["flat"], [-1])):
        return None
    return found if found["mask"].dtype == bool and len(found["mask"].shape or ()) == 1 else None


def _of_first_column(builder: Builder, cast: Node) -> Value | None:
    """Give the matrix whose first column a node casts, if it does that."""
    found = builder.match(cast, Pattern("Cast", _SLICED))
    sliced = builder.producer(cast.inputs[0])
    if not (found and sliced) or not _FIRST_COLUMN.items() <= sliced.op.attrs.items():
        return None
    is_first = _equals(found["begin"], [0, 0]) and _equals(found["strides"], [1, 1])
    return found["indices"] if is_first else None
