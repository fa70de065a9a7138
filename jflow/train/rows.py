"""Sparse gradients with repeated indices, handled without Unique so that shapes stay static."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.ops.linalg.axes import length_of


def densified(grad: Tensor, var: Any, indices: Tensor) -> Tensor:
    return raw.UnsortedSegmentSum(grad, indices, _row_count(var))


def row_totals(grad: Tensor, var: Any, indices: Tensor) -> Tensor:
    """Give every occurrence of an index the sum of that index's gradients.

    Whatever is computed from the result agrees between occurrences, so ScatterUpdate may write it.
    """
    count = raw.Size(indices)
    firsts = raw.UnsortedSegmentMin(raw.Range(0, count, 1), indices, _row_count(var))
    groups = raw.GatherV2(firsts, indices, 0)
    return raw.GatherV2(raw.UnsortedSegmentSum(grad, groups, count), groups, 0)


def _row_count(var: Any) -> Any:
    known = var.shape.ndims and var.shape.as_list()[0]
    return known or length_of(var.value(), 0)
