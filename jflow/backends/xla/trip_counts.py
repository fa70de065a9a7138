"""Finding how many trips a loop makes, from the counters in its condition."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from jflow.graph.context import Array
from jflow.graph.symbolic import Size, larger
from jflow.ir.blocks import Block
from jflow.ir.values import Value

# For a counter on the left: which way it must move, and whether it may equal the limit.
_COMPARISONS = {"Less": (1, 0), "LessEqual": (1, 1), "Greater": (-1, 0), "GreaterEqual": (-1, 1)}


@dataclasses.dataclass(frozen=True)
class Counter:
    """The loop variable at `place`, which moves by a fixed `stride` towards a `limit`."""

    place: int
    limit: Value
    stride: int
    slack: int

    def trips(self, first: Array, limit: Array) -> Size:
        distance = (limit.item() - first.item()) * (1 if self.stride > 0 else -1) + self.slack
        return larger(-(-distance // abs(self.stride)), 0)


def counters(test: Block, body: Block) -> tuple[list[Counter], bool]:
    """Give the counters in a loop's condition, and say whether they alone decide it."""
    found = [_counter(test, body, term) for term in _terms(test, test.results[0])]
    # A counted loop is traced without its condition, which must then have no check or effect.
    waits = test.after or any(node.after or len(node.inputs) > node.op.arity for node in test.nodes)
    return [counter for counter in found if counter], None not in found and not waits


def _terms(test: Block, predicate: Value) -> Iterator[Value]:
    node = test.producers.get(predicate)
    if node is not None and node.op.type == "LogicalAnd":
        for value in node.inputs[:2]:
            yield from _terms(test, value)
    else:
        yield predicate


def _counter(test: Block, body: Block, term: Value) -> Counter | None:
    node = test.producers.get(term)
    if node is None or node.op.type not in _COMPARISONS:
        return None
    direction, slack = _COMPARISONS[node.op.type]
    left, right = node.inputs[:2]
    for variable, limit, sign in ((left, right, direction), (right, left, -direction)):
        if variable in test.parameters and variable.dtype.kind in "iu":
            place = test.parameters.index(variable)
            if (stride := _stride(body, place)) * sign > 0:
                return Counter(place, limit, stride, slack)
    return None


def _stride(body: Block, place: int) -> int:
    variable, node = body.parameters[place], body.producers.get(body.results[place])
    if node is None or node.op.type not in ("Add", "AddV2", "Sub"):
        return 0
    left, right = node.inputs[:2]
    if right is variable and node.op.type != "Sub":
        left, right = right, left
    if left is not variable or right.constant is None or right.shape != ():
        return 0
    return int(right.constant) * (-1 if node.op.type == "Sub" else 1)
