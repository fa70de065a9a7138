"""Finding where a block repeats the same nodes, as a Python loop that built the graph left them."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from jflow.ir.blocks import Block, Node
from jflow.ir.values import Kind, Value
from jflow.passes.common_subexpressions import attributes, identity

LEAST_TRIPS = 8
_LEAST_NODES = 150
# How many later nodes of the same kind are tried as the start of the second trip.
_MOST_PERIODS = 24
# The first and last trips often differ from the rest, as when they start from constants.
_TRIMS = sorted(itertools.product(range(3), repeat=2), key=sum)


@dataclasses.dataclass(frozen=True)
class Source:
    """An input that is the output `index` of the node at `place`, from `lag` trips before."""

    place: int
    index: int
    lag: int


@dataclasses.dataclass
class Repetition:
    """Consecutive `trips` of like nodes.

    `sources` has one for each input of each node of a trip, or None if it comes from outside.
    """

    trips: list[Sequence[Node]]
    sources: list[list[Source | None]]


def repetitions(block: Block) -> Iterator[Repetition]:
    """List them in order. Nodes of a rare kind may lie between those of a repetition."""
    kinds = {node: _kind(node) for node in block.nodes if _can_repeat(node)}
    counts = collections.Counter(kinds.values())
    numbers = {kind: number for number, kind in enumerate(counts)}
    nodes = [node for node, kind in kinds.items() if counts[kind] >= LEAST_TRIPS]
    text = np.array([numbers[kinds[node]] for node in nodes])
    following, last = [len(nodes)] * len(nodes), dict[int, int]()
    for at, number in reversed(list(enumerate(text.tolist()))):
        following[at], last[number] = last.get(number, len(nodes)), at
    start = 0
    while start <= len(nodes) - _LEAST_NODES:
        period, count = _longest_period(text, following, start)
        if period * count < _LEAST_NODES:
            start += 1
            continue
        starts = range(start, start + period * count, period)
        trips: list[Sequence[Node]] = [nodes[at : at + period] for at in starts]
        trimmed = (trips[first : count - last] for first, last in _TRIMS)
        if found := next(filter(None, map(_connected, trimmed)), None):
            yield found
        start += period * count


def _can_repeat(node: Node) -> bool:
    op = node.op
    if not op.pure or op.composite or op.definition.shape_only or not op.dtypes:
        return False
    values = node.inputs + node.outputs
    is_plain = all(value.kind is Kind.NUMBERS and value.shape is not None for value in values)
    return is_plain and all(node.inputs[place].constant is not None for place in op.concrete)


def _kind(node: Node) -> Hashable:
    types = [(value.dtype, value.shape) for value in node.inputs + node.outputs]
    fixed = [identity(node.inputs[place]) for place in node.op.concrete]
    return node.op.definition, repr(attributes(node.op)), *types, *fixed


def _longest_period(text: np.ndarray, following: list[int], start: int) -> tuple[int, int]:
    """Give the period that covers most from `start`, and how many times it comes."""
    best, second = (0, 0), start
    for _ in range(_MOST_PERIODS):
        second = following[second]
        period = second - start
        if start + period * LEAST_TRIPS > len(text):
            break
        if (
            text[start + period * (LEAST_TRIPS - 1)] != text[start]
            or text[second + 1] != text[start + 1]
        ):
            continue
        is_same = np.append(text[start:-period] == text[second:], False)
        count = int(is_same.argmin()) // period + 1
        if count >= LEAST_TRIPS and period * (count - 1) > best[0] * best[1]:
            best = period, count
    return best


def _connected(trips: list[Sequence[Node]]) -> Repetition | None:
    """Check that each trip takes its inputs from the same places as the last one does."""
    if len(trips) < LEAST_TRIPS:
        return None
    origins: dict[Value, tuple[int, int, int]] = {
        value: (trip, place, index)
        for trip, nodes in enumerate(trips)
        for place, node in enumerate(nodes)
        for index, value in enumerate(node.outputs)
    }

    def source(trip: int, value: Value) -> Source | None:
        origin = origins.get(value)
        return origin and Source(*origin[1:], trip - origin[0])

    sources = [[source(len(trips) - 1, value) for value in node.inputs] for node in trips[-1]]
    for trip, nodes in enumerate(trips):
        for node, expected in zip(nodes, sources):
            for value, wanted in zip(node.inputs, expected):
                if source(trip, value) != (wanted if wanted and wanted.lag <= trip else None):
                    return None
    is_near = all(each.lag < LEAST_TRIPS for row in sources for each in row if each)
    return Repetition(trips, sources) if is_near else None
