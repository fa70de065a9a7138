"""Fixing the order of reads and writes of variables, where TensorFlow would race.

An op sees every write that it depends on, by a data or control edge, and no other.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from jflow.graph.subgraph import Node as GraphNode
from jflow.ir.values import Variable

Needs = Mapping[GraphNode, Iterable[GraphNode]]
Writes = Mapping[GraphNode, Iterable[Variable]]


def unblocked_first(
    nodes: Sequence[GraphNode], needs: Needs, blocking: Container[GraphNode]
) -> list[GraphNode]:
    """Put first the nodes with the fewest `blocking` ones behind them.

    Of two writes to a variable that race, a send may be waiting for the one that is not held up.
    """
    behind: dict[GraphNode, int] = {}
    for number, node in enumerate(nodes):
        behind[node] = 1 << number if node in blocking else 0
        for need in needs[node]:
            behind[node] |= behind[need]
    return sorted(nodes, key=lambda node: behind[node].bit_count())


def writes_late(nodes: Sequence[GraphNode], needs: Needs, writes: Writes) -> list[GraphNode]:
    """Delay each write until all else that can run has, so that checks fail before it."""
    ranks: dict[GraphNode, int] = {}
    for node in nodes:
        # Writers have odd ranks, and what follows a writer has at least the next even one.
        latest = max([ranks[need] for need in needs[node]], default=0)
        ranks[node] = latest + latest % 2 + (node in writes)
    return sorted(nodes, key=ranks.__getitem__)


def early_reads(
    nodes: Sequence[GraphNode],
    needs: Needs,
    writes: Writes,
    reads: Callable[[GraphNode], Iterable[Variable]],
) -> dict[GraphNode, list[tuple[GraphNode, Variable]]]:
    """For each writer, list the later nodes that must not see its write, with the variable."""
    writers = [node for node in nodes if node in writes]
    numbers: dict[Variable, list[int]] = collections.defaultdict(list)
    masks: dict[Variable, int] = collections.defaultdict(int)
    for number, writer in enumerate(writers):
        for variable in writes[writer]:
            numbers[variable].append(number)
            masks[variable] |= 1 << number
    found = collections.defaultdict(list)
    # The writes that each node depends on or makes, as a bit for each writer in order.
    ancestry: dict[GraphNode, int] = {}
    done = 0
    for node in nodes:
        seen = 0
        for need in needs[node]:
            seen |= ancestry[need]
        for variable in reads(node) if done else ():
            own = numbers.get(variable, ())
            position = bisect.bisect_left(own, (seen & masks[variable]).bit_length())
            if position < len(own) and own[position] < done:
                found[writers[own[position]]].append((node, variable))
        if node in writes:
            seen |= 1 << done
            done += 1
        ancestry[node] = seen
    return found
