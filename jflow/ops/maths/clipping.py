"""Limiting values and norms. An `IndexedSlices` stays sparse, and repeated rows are not merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.graph import raw, shape_rules
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import casts
from jflow.ops.maths.extremes import larger, smaller
from jflow.ops.maths.reductions import reduce_sum


def _values(t: Any, name: str = "t") -> Tensor:
    if t is None:
        raise ValueError(
            "None values not supported. A variable that the loss does not depend on has None as "
            "its gradient: leave it out before clipping."
        )
    return convert(t.values if isinstance(t, IndexedSlices) else t, name=name)


def _with_values(t: Any, values: Tensor) -> Any:
    if isinstance(t, IndexedSlices):
        return IndexedSlices(values, t.indices, t.dense_shape)
    return values


def _check_not_enlarged(values: Tensor, clipped: Tensor) -> None:
    if not shape_rules.compatible(values._shape, clipped._shape):
        raise ValueError(
            f"Clipping '{values.name}' would broadcast it from shape {values.shape} to "
            f"{clipped.shape}. Give limits that are scalars or broadcast to its shape."
        )


def clip_by_value(
    t: Any, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Any:
    """Limit each element to a range; those outside it get no gradient."""
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        values = _values(t)
        clipped = raw.Maximum(raw.Minimum(values, clip_value_max), clip_value_min, name=scope)
        _check_not_enlarged(values, clipped)
        return _with_values(t, clipped)


@kernel("ClipByValue", shape=shape_rules.broadcasting, elementwise=True)
def _clip_by_value(cx: Context, x: Array, low: Array, high: Array) -> Array:
    return larger(cx, smaller(cx, x, high), low)


def clip_by_norm(t: Any, clip_norm: TensorLike, axes: Any = None, name: str | None = None) -> Any:
    """Scale `t` down, if need be, so that its L2 norm over `axes` is at most `clip_norm`."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        values = _values(t)
        squares = reduce_sum(values * values, axes, keepdims=True)
        # Keeping zero away from the square root keeps NaN out of the gradient.
        is_positive = squares > 0
        norm = raw.SelectV2(is_positive, raw.Sqrt(raw.SelectV2(is_positive, squares, 1)), squares)
        scaled = values * clip_norm
        _check_not_enlarged(values, scaled)
        return _with_values(t, raw.Identity(scaled / raw.Maximum(norm, clip_norm), name=scope))


def clip_by_average_norm(t: TensorLike, clip_norm: TensorLike, name: str | None = None) -> Tensor:
    """Like `clip_by_norm`, for the L2 norm divided by the number of elements."""
    with name_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        t = convert(t, name="t")
        inverse = raw.Rsqrt(reduce_sum(t * t)) * casts.cast(raw.Size(t), t.dtype)
        return raw.Identity(t * _scale(inverse, clip_norm), name=scope)


def _scale(inverse_norm: Tensor, clip_norm: TensorLike) -> Tensor:
    return raw.Minimum(inverse_norm, convert(1, inverse_norm.dtype) / clip_norm) * clip_norm


def _as_list(t_list: Any) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list should be a sequence of tensors, not {t_list!r}. Pass a list.")
    return list(t_list)


def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    """Compute the L2 norm of all the tensors together, skipping any that is None."""
    t_list = _as_list(t_list)
    with name_scope(name, "global_norm", t_list):
        halves = [raw.L2Loss(_values(t, f"t_{i}")) for i, t in enumerate(t_list) if t is not None]
        return raw.Sqrt(reduce_sum(convert(halves, name="stack")) * 2, name="global_norm")


def clip_by_global_norm(
    t_list: Any, clip_norm: TensorLike, use_norm: TensorLike = None, name: str | None = None
) -> tuple[list[Any], Any]:
    """Scale all the tensors by one factor, and return them with their norm before clipping.

    If that norm is infinite or NaN, every element of the result is NaN.
    """
    t_list = _as_list(t_list)
    if use_norm is None:
        use_norm = global_norm(t_list, name)
    with name_scope(name, "clip_by_global_norm", [*t_list, clip_norm]) as scope:
        norm = convert(use_norm, name="use_norm")
        scale = raw.SelectV2(raw.IsFinite(norm), _scale(1 / norm, clip_norm), float("nan"))

        def clipped(index: int, t: Any) -> Any:
            scaled = _values(t, f"t_{index}") * scale
            return _with_values(t, raw.Identity(scaled, name=f"{scope}_{index}"))

        return [None if t is None else clipped(i, t) for i, t in enumerate(t_list)], use_norm
