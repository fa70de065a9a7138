"""Following a beam search's back pointers."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, with_rank
from jflow.graph.tensor import Tensor
from jflow.ops.control.kernel_loops import repeat


def gather_tree(
    step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any, name: Any = None
) -> Tensor:
    """Turn the choices of each step, shaped [time, batch, beam], into whole sequences.

    Whatever follows a sequence's first `end_token`, or its length, is `end_token`.
    """
    return raw.GatherTree(step_ids, parent_ids, max_sequence_lengths, end_token, name=name)


def _shape(step_ids: Operand, parent_ids: Operand, lengths: Operand, end_token: Operand) -> Shape:
    time, batch, beam = shape_rules.merge_all(with_rank(x, 3) for x in (step_ids, parent_ids))
    with_rank(end_token, 0)
    return time, shape_rules.merge_sizes(batch, *with_rank(lengths, 1), what="batch sizes"), beam


@kernel("GatherTree", shape=_shape)
def _gather_tree(cx: Context, ids: Array, parents: Array, lengths: Array, end: Array) -> Array:
    xp = cx.xp
    steps, _, width = ids.shape
    times = xp.arange(steps)[:, None, None]
    is_inside, stay = times < lengths[:, None], xp.arange(width, dtype=np.int32)

    def later(hops: Array, span: Array) -> Array:
        moved = xp.take(hops, times[:, 0, 0] + span, 0, mode="clip")
        return xp.where(times + span < steps, moved, stay)

    def doubled(hops: Array, span: Array) -> tuple[Array, Array]:
        return xp.take_along_axis(hops, later(hops, span), axis=2), 2 * span

    # hops[t] takes a beam at step t + span to its ancestor at step t, and the span doubles.
    hops = later(xp.where(is_inside, parents, stay), 1)
    cx.require((hops >= 0) & (hops < width), f"was given a parent id outside [0, {width}).")
    hops, _ = repeat(cx, lambda _, span: span < steps, doubled, hops, np.int64(1))
    beams = xp.where(is_inside, xp.take_along_axis(ids, hops, axis=2), end)
    return xp.where(xp.cumsum(beams == end, axis=0) > 0, end, beams)


no_gradient("GatherTree")
