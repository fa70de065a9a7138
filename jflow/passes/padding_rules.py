"""Which values hold padding or depend on its length, and what each op does with such a value."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from jflow.graph import errors, signatures
from jflow.graph.context import Array
from jflow.graph.registry import OpDefinition
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.values import Kind, Origin, Value
from jflow.passes import padded_ops
from jflow.passes.padded_ops import COUNT, Masking


class Role(enum.Enum):
    """How a value differs from what it would be without padding."""

    ROWS = enum.auto()
    """It has more rows at the end."""
    LENGTH = enum.auto()
    """It is the number of all the rows."""
    SHAPE = enum.auto()
    """It is a vector that starts with that number."""
    AXES = enum.auto()
    """It lists the axes to sum in a gradient, which include the first only if that has one row."""
    UNUSABLE = enum.auto()
    """No op has a rule for it."""


@dataclasses.dataclass(frozen=True)
class Mark:
    """Values whose `count` of real rows is the same value also have the same padded length."""

    role: Role
    count: Value


Marks = Sequence[Mark | None]
Rule = Callable[["Padding", Node, Marks], Marks | None]
"""From the marks of a node's inputs, gives those of its outputs, or None if it cannot be padded."""


class Padding:
    """The analysis of a block, in which the partitions by the values `excluded` are left alone.

    Attributes:
      replacements: the nodes that take the place of a node, and define its outputs.
      refused: the values by which partitions turn out not to allow padding.
    """

    def __init__(self, block: Block, excluded: Collection[Value]) -> None:
        self.replacements: dict[Node, list[Node]] = {}
        self.refused: set[Value] = set()
        self.producers = {v: n for inner in block.walk() for v, n in inner.producers.items()}
        self._excluded = excluded
        self._marks: dict[Value, Mark] = {}
        self._owners: dict[Value, set[Value]] = {}
        self._shared: dict[tuple[object, ...], tuple[Value, ...]] = {}
        self._visit(block)

    def _visit(self, block: Block) -> None:
        for node in block.nodes:
            for inner in node.blocks:
                self._visit(inner)
            self._block = block
            marks = [self._marks.get(value) for value in node.inputs]
            if any(marks):
                rule = _rule_for(node.op) if self._is_plain(node) else None
                found = rule and rule(self, node, marks)
                if found is None:
                    self._refuse(node.inputs)
                    continue
            elif node.op.type == "DynamicPartition" and node.inputs[1] not in self._excluded:
                if not self._is_plain(node):
                    self.refused.add(node.inputs[1])
                    continue
                found = self._partition(node)
            else:
                continue
            self._marks.update((value, mark) for value, mark in zip(node.outputs, found) if mark)
        self._refuse(block.results)

    def _refuse(self, values: Iterable[Value]) -> None:
        for mark in filter(None, map(self._marks.get, values)):
            self.refused |= self._owners[mark.count]

    def _is_plain(self, node: Node) -> bool:
        """Say whether a node is always alive, and works on numbers that this task holds."""
        op = node.op
        if op.composite or len(node.inputs) > op.arity or len(node.outputs) > (len(op.dtypes) or 1):
            return False
        if any(value.kind is Kind.OBJECTS for value in node.inputs + node.outputs):
            return False
        makers = filter(None, map(self.producers.get, node.inputs))
        reads = [maker.op for maker in makers if maker.op.definition is primitives.READ]
        return not any(variable.is_remote for each in (op, *reads) for variable in each.reads)

    def _partition(self, node: Node) -> Marks:
        owners, parts = node.inputs[1], len(node.outputs)
        key = self._block, owners, parts
        if key not in self._shared:
            made = [Value(COUNT, shape) for shape in [(None,)] * parts + [()] * parts]
            self._shared[key] = self.emit(node, padded_ops.PARTITION, [owners], made, parts=parts)
            self._owners.update((count, {owners}) for count in made[parts:])
        positions, counts = self._shared[key][:parts], self._shared[key][parts:]
        self.emit(node, padded_ops.TAKE_PARTS, [*node.inputs, *positions], node.outputs)
        self.replacements[node][-1].op.tensors = [*node.op.tensors, *[None] * parts]  # type: ignore[list-item]
        return [Mark(Role.ROWS, count) for count in counts]

    def total(self, node: Node, counts: Sequence[Value]) -> Value:
        """Give the count of rows that are joined, which their indices share with their values."""
        key = self._block, *counts
        if key not in self._shared:
            made = [Value(COUNT, ())]
            self._shared[key] = self.emit(node, padded_ops.ADD_COUNTS, counts, made)
            self._owners[made[0]] = set().union(*(self._owners[count] for count in counts))
        return self._shared[key][0]

    def emit(
        self,
        node: Node,
        definition: OpDefinition,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        **attributes: int,
    ) -> tuple[Value, ...]:
        """Add to the nodes that replace `node`."""
        op = Op(definition, node.op.source, attributes, len(inputs), [v.dtype for v in outputs])
        made = Node(op, tuple(inputs), tuple(outputs), node.after)
        self.replacements.setdefault(node, []).append(made)
        return made.outputs

    def mask(self, node: Node, count: Value, masking: Masking) -> Marks:
        """Replace a node by one that ignores padding."""
        op = padded_ops.masked(node.op, masking)
        self.replacements[node] = [node._replace(op=op, inputs=(*node.inputs, count))]
        return [Mark(Role.ROWS, count)] if masking.keeps_rows else []

    def known(self, value: Value) -> Array | None:
        """Compute a value that follows from constants and ranks, as a list of axes does."""
        node = self.producers.get(value)
        if node is None or value.origin > Origin.SHAPES:
            return value.constant
        if node.op.type == "Rank":
            rank = _rank(node.inputs[0])
            return None if rank is None else np.int32(rank)
        inputs = list(map(self.known, node.inputs))
        if not node.op.pure or any(each is None for each in inputs):
            return None
        try:
            return node.op.fold(inputs)[node.outputs.index(value)]
        except (errors.OpError, ValueError, IndexError, ArithmeticError):
            return None  # The run raises it.

    def listed(self, value: Value) -> list[int] | None:
        array = self.known(value)
        return None if array is None else np.ravel(array).tolist()


_RULES: dict[str, Rule] = {}


def _rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _rule_for(op: Op) -> Rule | None:
    if op.definition.elementwise:
        return _elementwise
    return _scatter if op.definition.scatters else _RULES.get(op.type)


def _rank(value: Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def _fits(marks: Marks, *roles: Role | None) -> Value | None:
    """Give the one count of these marks, if they have these roles and any others have none."""
    found = [mark and mark.role for mark in marks]
    counts = {mark.count for mark in marks if mark}
    is_alike = found == [*roles, *[None] * (len(marks) - len(roles))]
    return counts.pop() if is_alike and len(counts) == 1 else None


def _only_rows(marks: Marks) -> Value | None:
    return _fits(marks, *(Role.ROWS if mark else None for mark in marks))


def _places(marks: Marks) -> list[int]:
    return [place for place, mark in enumerate(marks) if mark]


# Rows


@_rule("Select")
def _elementwise(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    result, count = node.outputs[0], _only_rows(marks)
    rank = _rank(result)
    if count is None or not rank or node.op.definition.jax_only:
        return None
    for value, mark in zip(node.inputs, marks):
        if value.shape is None:
            return None
        is_broadcast = len(value.shape) < rank or value.shape[0] == 1
        if not (
            len(value.shape) == rank if mark else is_broadcast and node.op.definition.elementwise
        ):
            return None
    # An integer divisor or exponent is checked, and passes if it is 1.
    if node.op.type == "CheckNumerics" or (marks[-1] and result.dtype.kind in "iu"):
        return padding.mask(node, count, Masking(padded_ops.with_fill(1), _places(marks), (), True))
    return [Mark(Role.ROWS, count)]


@_rule("Gather", "GatherV2", "ResourceGather")
def _gather(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    count = _fits(marks, None, Role.ROWS) or _fits(marks, Role.ROWS, Role.ROWS)
    axes = [padding.listed(axis) for axis in node.inputs[2:]]
    if count is None or node.op.attrs.get("batch_dims") or axes not in ([], [[0]]):
        return None
    return padding.mask(node, count, Masking(padded_ops.gather, _places(marks), (), True))


def _scatter(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    op, count = node.op, _only_rows(marks)
    names = [argument.name for argument in signatures.signature(op.type).inputs]
    given = dict(zip((at for at in range(len(names)) if at not in op.refs), node.inputs))
    padded = [at for at, mark in zip(given, marks) if mark]
    indices = names.index("indices")
    if count is None or len(padded) != 2 or indices not in padded or _rank(given[indices]) != 1:
        return None
    padded.remove(indices)
    # Updates of a lower rank would mean that the indices are one element's coordinates.
    shape = op.writes[0].op._attrs["shape"]
    if shape is None or _rank(given[padded[0]]) != len(shape):
        return None
    return padding.mask(node, count, Masking(padded_ops.scatter, [indices, *padded]))


@_rule("UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMin", "UnsortedSegmentMax")
def _segments(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    if count := _fits(marks, Role.ROWS, Role.ROWS, Role.LENGTH):
        return padding.mask(node, count, Masking(padded_ops.reduce_segments, [0, 1], [2], True))
    count = _fits(marks, Role.ROWS, Role.ROWS)
    return padding.mask(node, count, Masking(padded_ops.reduce_segments, [0, 1])) if count else None


@_rule("L2Loss")
def _sum_of_all_rows(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    count = _fits(marks, Role.ROWS)
    return padding.mask(node, count, Masking(padded_ops.with_fill(0), [0])) if count else None


@_rule("Sum")
def _sum(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    if count := _fits(marks, Role.ROWS, Role.AXES):
        return [Mark(Role.ROWS, count)]
    count, rank = _fits(marks, Role.ROWS), _rank(node.inputs[0])
    if count is None or not rank or (axes := padding.listed(node.inputs[1])) is None:
        return None
    if any(axis % rank == 0 for axis in axes):
        return _sum_of_all_rows(padding, node, marks)
    return [Mark(Role.ROWS, count)]


@_rule("ConcatV2")
def _concat(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    if padding.listed(node.inputs[-1]) != [0]:
        return None
    if count := _fits(marks, Role.SHAPE):
        return [Mark(Role.SHAPE, count)]
    counts = [mark.count for mark in marks if mark and mark.role is Role.ROWS]
    if len(counts) != len(marks) - 1:
        return None
    total = padding.total(node, counts)
    pairs = [value for pair in zip(node.inputs, counts) for value in pair]
    padding.emit(node, padded_ops.CONCAT_ROWS, pairs, node.outputs)
    return [Mark(Role.ROWS, total)]


@_rule("DynamicStitch", "ParallelDynamicStitch")
def _stitch(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    """The result has a known length if the indices are all the parts of `range(n)`."""
    half = len(marks) // 2
    places, rows = node.inputs[:half], node.inputs[half:]
    source = padding.producers.get(places[0])
    if source is None or source.op.type != "DynamicPartition" or source.outputs != places:
        return None
    if marks[:half] != marks[half:] or _rank(places[0]) != 1:
        return None
    if not _counts_up(padding, source.inputs[0]):
        return None
    counts = [mark.count for mark in marks[:half] if mark]
    triples = [value for triple in zip(places, rows, counts) for value in triple]
    padding.emit(node, padded_ops.STITCH_PARTS, [source.inputs[1], *triples], node.outputs)
    return []


def _counts_up(padding: Padding, value: Value) -> bool:
    """Say whether the elements of a value are 0, 1, 2 and so on."""
    node = padding.producers.get(value)
    if node is not None and node.op.definition.reshapes:
        return _counts_up(padding, node.inputs[0])
    if node is not None and node.op.type == "Range":
        return [padding.listed(node.inputs[at]) for at in (0, 2)] == [[0], [1]]
    elements = padding.listed(value)
    return elements is not None and elements == list(range(len(elements)))


# Shapes


def _unchanged(roles: Sequence[Role | None], result: Role | None) -> Rule:
    """Make the rule of an op that needs no change, if its inputs have these roles."""

    def rule(padding: Padding, node: Node, marks: Marks) -> Marks | None:
        count = _fits(marks, *roles)
        return [result and Mark(result, count)] if count else None

    return rule


_RULES["Rank"] = _unchanged([Role.ROWS], None)
_RULES["Shape"] = _unchanged([Role.ROWS], Role.SHAPE)
_RULES["Reshape"] = _unchanged([Role.ROWS, Role.SHAPE], Role.ROWS)
_RULES["Fill"] = _unchanged([Role.SHAPE], Role.ROWS)
_RULES["Pack"] = _RULES["ExpandDims"] = _unchanged([Role.LENGTH], Role.SHAPE)


@_rule("Size")
def _size(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    count = _fits(marks, Role.ROWS) if _rank(node.inputs[0]) == 1 else None
    return [Mark(Role.LENGTH, count)] if count else None


@_rule("Range")
def _range(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    count = _fits(marks, None, Role.LENGTH) if _counts_up(padding, node.outputs[0]) else None
    return [Mark(Role.ROWS, count)] if count else None


@_rule("BroadcastTo")
def _broadcast_to(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    rank = _rank(node.inputs[0])
    is_whole = rank is not None and rank == _rank(node.outputs[0])
    count = _fits(marks, Role.ROWS if is_whole else None, Role.SHAPE)
    return [Mark(Role.ROWS, count)] if count and (is_whole or rank == 0) else None


@_rule("BroadcastGradientArgs")
def _axes_to_sum(padding: Padding, node: Node, marks: Marks) -> Marks | None:
    count = _fits(marks, *(Role.SHAPE if mark else None for mark in marks))
    ranks = [value.size for value in node.inputs]
    if count is None or None in ranks:
        return None
    highest = max(rank or 0 for rank in ranks)
    if any(bool(mark) != (rank == highest) for mark, rank in zip(marks, ranks)):
        return None
    return [Mark(Role.AXES if mark else Role.UNUSABLE, count) for mark in marks]
