"""Ops that spread a tensor out: `one_hot`, `repeat` and `meshgrid`."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.dtypes import as_dtype
from jflow.graph.registry import kernel, no_gradient, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, positive_axis
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring

no_gradient("OneHot")


def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """An index outside [0, depth) is no error, and gives `off_value` throughout."""
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = {"on_value": on_value, "off_value": off_value}
        values = {key: convert(x, None, key, dtype) for key, x in given.items() if x is not None}
        kinds = {x.dtype.base_dtype for x in values.values()}
        kinds |= set() if dtype is None else {as_dtype(dtype).base_dtype}
        if len(kinds) > 1:
            listed = " and ".join(sorted(kind.name for kind in kinds))
            raise TypeError(
                f"tf.one_hot needs on_value, off_value and dtype to agree: got {listed}."
            )
        dtype = kinds.pop() if kinds else dtypes.float32
        for key, default in ("on_value", 1), ("off_value", 0):
            if key not in values:
                values[key] = constant(bool(default) if dtype.is_bool else default, dtype, name=key)
        return raw.OneHot(indices, depth, axis=axis, name=scope, **values)


def _one_hot_shape(indices: Operand, depth: Operand, *values: Operand, axis: int) -> Shape:
    for operand in (depth, *values):
        shape_rules.with_rank(operand, 0)
    (size,) = shape_rules.shape_from(depth) or (None,)
    if axis < -1:
        raise ValueError(f"needs an axis of -1 or more, not {axis}.")
    if indices.shape is None:
        return None
    axis = positive_axis(axis, indices.rank + 1)
    return (*indices.shape[:axis], size, *indices.shape[axis:])


@kernel("OneHot", shape=_one_hot_shape, concrete=["depth"])
def _one_hot(
    cx: Context, indices: Array, depth: Array, on: Array, off: Array, *, axis: int
) -> Array:
    result = np.full((indices.size, depth.item()), off, off.dtype)
    columns = indices.ravel().astype(np.int64)
    rows = np.flatnonzero((columns >= 0) & (columns < depth))
    result[rows, columns[rows]] = on
    return np.moveaxis(result.reshape(*indices.shape, depth.item()), -1, axis)


@xla_lowering("OneHot")
def _traced_one_hot(
    cx: Context, indices: Array, depth: Array, on: Array, off: Array, *, axis: int
) -> Array:
    axis %= indices.ndim + 1
    classes = cx.xp.arange(depth.item(), dtype=np.int32)
    classes = classes.reshape(depth.item(), *[1] * (indices.ndim - axis))
    return cx.xp.where(cx.xp.expand_dims(indices, axis) == classes, on, off)


def repeat(
    input: TensorLike, repeats: TensorLike, axis: int | None = None, name: str | None = None
) -> Tensor:
    """Repeat each element along `axis`, or of the flattened tensor, as NumPy does."""
    with name_scope(name, "Repeat", [input, repeats]):
        x = convert(input, name="data")
        counts = convert(repeats, None, "repeats", dtypes.int32)
        if not counts.dtype.is_integer or not isinstance(axis, int | np.integer | None):
            raise TypeError("tf.repeat needs integer repeats, and a Python integer as its axis.")
        if axis is None or x._shape == ():
            x, axis = raw.Reshape(x, [-1]), axis or 0
        if x._shape is not None and not -len(x._shape) <= axis < len(x._shape):
            raise ValueError(f"tf.repeat was given axis {axis}, which {x!r} does not have.")
        size = x._shape and x._shape[axis]
        if counts._shape not in ((), (1,)) and not shape_rules.compatible(counts._shape, (size,)):
            raise ValueError(f"tf.repeat needs one count, or {size} of them, but got {counts!r}.")
        count = measuring.shape(x)[axis] if size is None else size
        counts = raw.BroadcastTo(raw.Maximum(measuring.as_type(counts, dtypes.int32), 0), [count])
        ends = raw.ExpandDims(raw.Cumsum(counts, 0), 0)
        places = raw.ExpandDims(raw.Range(0, raw.Sum(counts, 0), 1), 0)
        return raw.GatherV2(x, raw.UpperBound(ends, places)[0], axis)


def meshgrid(*args: TensorLike, **kwargs: Any) -> list[Tensor]:
    """Broadcast vectors over a grid. `indexing="xy"`, the default, swaps its first two axes."""
    indexing, name = kwargs.pop("indexing", "xy"), kwargs.pop("name", "meshgrid")
    if kwargs:
        raise TypeError(f"tf.meshgrid has no argument named {', '.join(kwargs)}.")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"tf.meshgrid needs indexing to be 'xy' or 'ij', not {indexing!r}.")
    with name_scope(name, "meshgrid", args):
        vectors = [convert(x) for x in args]
        axes = list(range(len(vectors)))
        if indexing == "xy":
            axes[:2] = axes[1::-1]
        shape = [measuring.size(vectors[axis]) for axis in axes]
        return [
            raw.BroadcastTo(
                raw.Reshape(x, [-1 if at == axis else 1 for at in range(len(axes))]), shape
            )
            for x, axis in zip(vectors, axes)
        ]
