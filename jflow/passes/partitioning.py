"""Cutting a block into parts: nodes for the host at even numbers, and for XLA at odd ones.

A block is cut at each node that XLA does not support, and where a computed value must be concrete.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Mapping, Sequence

from jflow.ir import primitives
from jflow.ir.blocks import Block, Node


def partition(
    block: Block, on_host: Collection[Node], cuts: Mapping[Node, Sequence[Node]]
) -> list[list[Node]]:
    """Divide the nodes among the fewest parts, putting all that can be in the largest.

    `cuts` has, for some nodes, those that must be in an earlier part.
    """
    nodes = block.nodes
    if not on_host and not cuts:
        return [[], list(nodes)] if block.size else [list(nodes)]
    # Reads and tokens can be in either kind of part.
    parity = {node: 0 if node in on_host else 1 if node.op.size else None for node in nodes}
    edges = {node: [(earlier, 0) for earlier in block.predecessors[node]] for node in nodes}
    for node, sources in cuts.items():
        if parity.get(node):
            edges[node] += [(source, 1) for source in sources if source in parity]

    def first_part(node: Node, part: dict[Node, int], wanted: int = 0) -> int:
        first = max([wanted, *(part[earlier] + gap for earlier, gap in edges[node])])
        return first if parity[node] in (None, first % 2) else first + 1

    earliest: dict[Node, int] = {}
    for node in nodes:
        earliest[node] = first_part(node, earliest)
    last = max(earliest.values())
    latest = dict.fromkeys(nodes, last)
    for node in reversed(nodes):
        latest[node] -= parity[node] not in (None, latest[node] % 2)
        for earlier, gap in edges[node]:
            latest[earlier] = min(latest[earlier], latest[node] - gap)

    sizes: collections.Counter[int] = collections.Counter()
    for node in nodes:
        sizes[earliest[node]] += node.op.size * bool(parity[node])
    main = max(sizes, key=sizes.__getitem__)
    part: dict[Node, int] = {}
    for node in nodes:
        part[node] = first_part(node, part, min(main, latest[node]) if parity[node] else 0)

    # A read waits for its user, since a value that crosses a part is a copy of the variable.
    needed_by: dict[Node, int] = {}
    for node in reversed(nodes):
        if node.op.definition is primitives.READ and node in needed_by:
            part[node] = needed_by[node] - (parity[node] == 0 and needed_by[node] % 2)
        for earlier, gap in edges[node]:
            needed_by[earlier] = min(needed_by.get(earlier, last), part[node] - gap)
    found: list[list[Node]] = [[] for _ in range(last + 1)]
    for node in nodes:
        found[part[node]].append(node)
    return found
