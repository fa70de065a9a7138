"""Sparse gradients with repeated indices, handled without Unique so that shapes stay static."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.graph import raw
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.linalg.axes import length_of
from jflow.ops.variables.scatter import scatter_update
from jflow.ops.variables.variable import Variable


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


def write_rows(
    var: Variable, indices: Tensor, step: Tensor, *moments: tuple[Variable, Tensor]
) -> Operation:
    """Subtract `step` from the rows `indices`, and set those rows of each moment."""
    pairs = [(var, var.sparse_read(indices) - step), *moments]
    with control_dependencies([step]):
        return basic.group([scatter_update(target, indices, rows) for target, rows in pairs])


def ada_max(
    var: Variable, moments: Sequence[Variable], grad: Tensor, indices: Tensor, **scalars: Tensor
) -> Operation:
    """The sparse form that the op ApplyAdaMax lacks. `scalars` are named as its inputs are."""
    grad, beta1 = row_totals(grad, var, indices), scalars["beta1"]
    m, v = (moment.sparse_read(indices) for moment in moments)
    m, v = beta1 * m + (1 - beta1) * grad, raw.Maximum(scalars["beta2"] * v, raw.Abs(grad))
    step = scalars["lr"] / (1 - scalars["beta1_power"]) * m / (v + scalars["epsilon"])
    return write_rows(var, indices, step, *zip(moments, (m, v)))


def _row_count(var: Any) -> Any:
    known = var.shape.ndims and var.shape.as_list()[0]
    return known or length_of(var.value(), 0)
