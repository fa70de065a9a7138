"""The ops that can take many examples of different lengths at once, and how each does.

Such an input is a list with an array for each example. A rule that does not fit gives None.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jflow.graph.context import Array
from jflow.ir.blocks import Node
from jflow.passes.batching_rules import Site, find_rule
from jflow.platform.rows import cut

RaggedRule = Callable[[Site], Sequence[Array] | None]


def _end_to_end(site: Site) -> Sequence[Array] | None:
    """Join the examples along their first axis, for an op that treats each row alike."""
    first = next(x for x in site.inputs if type(x) is list)
    lengths, rank, inputs = list(map(len, first)), first[0].ndim, []
    for x, varies in zip(site.inputs, site.vary):
        if type(x) is list:
            if x is not first and (x[0].ndim != rank or list(map(len, x)) != lengths):
                return None
            x = np.concatenate(x)
        elif varies:
            if x.ndim > 1:
                return None
            x = x.repeat(lengths).reshape(-1, *[1] * (rank - 1))
        elif site.op.definition.elementwise and x.ndim >= rank:
            return None
        inputs.append(x)
    return [cut(result, lengths) for result in site.op.run(site.cx, inputs)]


def _shape(site: Site) -> Sequence[Array]:
    return [np.array([x.shape for x in site.inputs[0]])]


def _size(site: Site) -> Sequence[Array]:
    return [np.array([x.size for x in site.inputs[0]])]


def _concat(site: Site) -> Sequence[Array] | None:
    if site.vary[-1]:
        return None
    axis = int(site.inputs[-1])
    return [[np.concatenate(parts, axis) for parts in zip(*site.rows()[:-1])]]


def _slice(site: Site) -> Sequence[Array] | None:
    attrs = site.op.attrs
    if attrs["shrink_axis_mask"] or attrs["new_axis_mask"] or attrs["ellipsis_mask"]:
        return None
    x, *settings = site.rows()
    bounds: Array = np.array(settings).reshape(3, site.count)
    starts, stops, steps = bounds.tolist()
    ends = [None] * site.count
    starts = ends if attrs["begin_mask"] & 1 else starts
    stops = ends if attrs["end_mask"] & 1 else stops
    return [[row[part] for row, part in zip(x, map(slice, starts, stops, steps))]]


_RULES: dict[str, RaggedRule] = {
    "ConcatV2": _concat,
    "Shape": _shape,
    "Size": _size,
    "StridedSlice": _slice,
}
# Where these can take a leading axis over examples, they can take one over all their rows.
_BY_ROWS = ("GatherV2", "LookupTableFindV2", "OneHot")


def find_ragged_rule(node: Node, vary: Sequence[bool]) -> RaggedRule | None:
    rule = find_rule(node, vary)
    if rule is not None and rule.takes_ragged:
        return rule.apply
    is_by_rows = node.op.type in _BY_ROWS and vary[node.op.type != "OneHot"]
    if rule is not None and (node.op.definition.elementwise or is_by_rows):
        return _end_to_end
    return _RULES.get(node.op.type)
