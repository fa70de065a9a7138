"""Finding how many trips a loop makes, from the counters in its condition."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterator

from jflow.graph.context import Array
from jflow.graph.regions import Loop
from jflow.graph.tensor import Tensor

# For a counter on the left: which way it must move, and whether it may equal the limit.
_COMPARISONS = {"Less": (1, 0), "LessEqual": (1, 1), "Greater": (-1, 0), "GreaterEqual": (-1, 1)}


@dataclasses.dataclass(frozen=True)
class Counter:
    """A loop variable that moves by a fixed `stride` towards a `limit`."""

    variable: Tensor
    limit: Tensor
    stride: int
    slack: int

    def trips(self, first: Array, limit: Array) -> int:
        distance = (int(limit) - int(first)) * (1 if self.stride > 0 else -1) + self.slack
        return max(-(-distance // abs(self.stride)), 0)


def counters(loop: Loop, fed: Container[Tensor]) -> list[Counter | None]:
    """Describe each term of the loop's condition, with None for one that is not a counter's."""
    return [_counter(loop, term, fed) for term in _terms(loop.predicate)]


def _plain(tensor: Tensor) -> Tensor:
    while tensor.op.type == "Identity" and tensor.op._region is not None:
        tensor = tensor.op.inputs[0]
    return tensor


def _terms(predicate: Tensor) -> Iterator[Tensor]:
    op = _plain(predicate).op
    if op.type == "LogicalAnd" and op._region is not None:
        for tensor in op.inputs:
            yield from _terms(tensor)
    else:
        yield _plain(predicate)


def _counter(loop: Loop, term: Tensor, fed: Container[Tensor]) -> Counter | None:
    if term.op.type not in _COMPARISONS or term.op._region is not loop:
        return None
    direction, slack = _COMPARISONS[term.op.type]
    left, right = term.op.inputs
    for variable, limit, sign in (
        (_plain(left), right, direction),
        (_plain(right), left, -direction),
    ):
        if variable.op in loop.variables and variable.dtype.is_integer:
            stride = _stride(variable, fed)
            if stride * sign > 0:
                return Counter(variable, limit, stride, slack)
    return None


def _stride(variable: Tensor, fed: Container[Tensor]) -> int:
    op = _plain(variable.op.inputs[1]).op
    if op.type not in ("Add", "AddV2", "Sub"):
        return 0
    left, right = map(_plain, op.inputs)
    if right is variable and op.type != "Sub":
        left, right = right, left
    if left is not variable or right.op.type != "Const" or right._shape or right in fed:
        return 0
    return int(right.op._attrs["value"]) * (-1 if op.type == "Sub" else 1)
