"""Tensors of one repeated value, and tensors repeated along their axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert, from_array
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient, numpy_lowering, passed_on
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, is_known, show
from jflow.graph.shapes import Dimension, TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring

no_gradient("ZerosLike", "OnesLike", "Empty")

# From this many elements, zeros and ones are a Fill, which keeps a GraphDef small.
_CONSTANT_LIMIT = 1000


def blank(cx: Context, shape: Any, dtype: Any) -> Array:
    """Make an array of zeros in a kernel. The zero of strings is the empty one."""
    return np.full(shape, b"", object) if dtype == np.object_ else cx.xp.zeros(shape, dtype)


def fill(dims: TensorLike, value: TensorLike, name: str | None = None) -> Tensor:
    """Make a tensor of shape `dims` from one scalar, whose dtype it takes."""
    return raw.Fill(dims, value, name=name)


def _fill_shape(dims: Operand, value: Operand) -> Shape:
    if value.shape != (1,):
        shape_rules.with_rank(value, 0)
    return shape_rules.shape_from(dims)


@kernel("Fill", shape=_fill_shape, concrete=["dims"], fills=True)
def _fill(cx: Context, dims: Array, value: Array) -> Array:
    return cx.xp.full(dims.ravel().tolist(), value.reshape(()), value.dtype)


@gradient("Fill")
def _fill_gradient(op: Operation, grad: Tensor) -> tuple[None, Tensor]:
    return None, raw.Sum(raw.Reshape(grad, [-1]), 0)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Make a tensor of zeros, or of empty strings, whose `shape` may itself be a tensor."""
    dtype = as_dtype(dtype).base_dtype
    with name_scope(name, "zeros", [shape]) as scope:
        return _filled(shape, blank(Context(), (), dtype._numpy), dtype, scope)


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Make a tensor of ones, float32 by default, whose `shape` may itself be a tensor."""
    dtype = as_dtype(dtype).base_dtype
    if dtype is dtypes.string:
        raise TypeError("tf.ones cannot make strings. Use tf.fill.")
    with name_scope(name, "ones", [shape]) as scope:
        return _filled(shape, np.ones((), dtype._numpy), dtype, scope)


def _filled(shape: Any, value: np.ndarray, dtype: DType, name: str) -> Tensor:
    sizes = _literal_sizes(shape)
    if sizes is not None and math.prod(sizes) < _CONSTANT_LIMIT:
        return from_array(np.full(sizes, value), dtype, name)
    if sizes is not None:
        dims = constant(sizes, dtypes.int32, name="shape_as_tensor")
    else:
        dims = convert(shape, preferred_dtype=dtypes.int32)
        dims = raw.Reshape(dims, [-1]) if dims._shape == () else dims
    return raw.Fill(dims, from_array(value, dtype, "Const"), name=name)


def _literal_sizes(shape: Any) -> list[int] | None:
    """Read a shape that has no tensors in it. As in TensorFlow, a float size is truncated."""
    if isinstance(shape, np.ndarray):
        shape = shape.tolist()
    given = list(shape) if isinstance(shape, list | tuple | range | TensorShape) else [shape]
    items: list[Any] = [item.value if isinstance(item, Dimension) else item for item in given]
    if any(item is None for item in items):
        error = TypeError if isinstance(shape, list | tuple) else ValueError
        raise error(
            f"Cannot make a tensor of the partly known shape {shape}. "
            "Use tf.shape(x)[i] for a size that is known only when the graph runs."
        )
    if not all(isinstance(item, int | float | np.number) for item in items):
        return None
    if any(item < 0 for item in items):
        raise ValueError(f"Cannot make a tensor of shape {shape}: a size is negative.")
    return [int(item) for item in items]


def zeros_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Make zeros in the shape that a tensor has at run time, and by default in its dtype."""
    with name_scope(name, "zeros_like", [tensor]) as scope:
        x = convert(tensor, name="tensor")
        dtype = as_dtype(x.dtype if dtype is None else dtype).base_dtype
        if optimize and is_known(x._shape) and dtype is not dtypes.variant:
            return zeros(x._shape, dtype, scope)
        if dtype is x.dtype.base_dtype:
            return raw.ZerosLike(x, name=scope)
        return zeros(measuring.shape_internal(x, optimize=optimize), dtype, scope)


def ones_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Make ones in the shape that a tensor has at run time, and by default in its dtype."""
    with name_scope(name, "ones_like", [tensor]) as scope:
        x = convert(tensor, name="tensor")
        shape = measuring.shape_internal(x, optimize=optimize)
        return ones(shape, x.dtype if dtype is None else dtype, scope)


@kernel("ZerosLike", shape=shape_rules.unchanged, fills=True, elementwise=True, passes_flows=True)
def _zeros_like(cx: Context, x: Array) -> Array:
    # The value of a TensorArray's flow is no array, and knows its own zero. So does a TensorList.
    if hasattr(x, "zeros_like"):
        return x.zeros_like()
    if x.dtype == np.object_ and not x.ndim and hasattr(x.item(), "zeros_like"):
        return np.array(x.item().zeros_like(), object)
    return blank(cx, x.shape, x.dtype)


@numpy_lowering("ZerosLike")
def _zeros_maker(x: Array) -> Callable[[Array], Array] | None:
    shape, dtype = x.shape, x.dtype
    return None if dtype.hasobject else lambda _: np.zeros(shape, dtype)


@kernel("OnesLike", shape=shape_rules.unchanged, shape_only=True, fills=True, elementwise=True)
def _ones_like(cx: Context, x: Array, *, T: DType) -> Array:
    return cx.xp.ones(x.shape, T._numpy)


def empty(shape: Any, dtype: Any, init: bool = False, name: str | None = None) -> Tensor:
    """Make a tensor that is always zeroed, whatever `init` says."""
    return raw.Empty(shape, dtype=dtype, init=init, name=name)


def empty_like(x: TensorLike, init: bool | None = None) -> Tensor:
    x = convert(x)
    return empty(measuring.shape(x), x.dtype.base_dtype, bool(init))


@kernel(
    "Empty",
    shape=shape_rules.shape_from,
    concrete=["shape"],
    stateful=False,
    ignores=["init"],
    fills=True,
)
def _empty(cx: Context, shape: Array, *, dtype: DType) -> Array:
    return blank(cx, shape.tolist(), dtype._numpy)


def tile(input: TensorLike, multiples: TensorLike, name: str | None = None) -> Tensor:
    """Repeat the whole tensor `multiples[i]` times along each axis `i`, keeping its rank."""
    return raw.Tile(input, multiples, name=name)


def _tile_shape(x: Operand, multiples: Operand) -> Shape:
    shape_rules.with_rank(multiples, 1)
    counts = shape_rules.shape_from(multiples)
    if counts is None:
        return None if x.shape is None else (None,) * x.rank
    if x.rank not in (None, len(counts)):
        raise ValueError(f"needs a multiple for each axis of {show(x.shape)}, not {show(counts)}.")
    pairs = zip(shape_rules.with_rank(x, len(counts)), counts)
    return tuple(0 if 0 in pair else shape_rules.size(pair) for pair in pairs)


@kernel("Tile", shape=_tile_shape, concrete=["multiples"], fills=True)
def _tile(cx: Context, x: Array, multiples: Array) -> Array:
    return cx.xp.tile(x, multiples.tolist()) if x.ndim else x


@numpy_lowering("Tile")
def _tiler(x: Array, multiples: Array) -> Callable[[Array], Array] | None:
    """Tile in one assignment if only axes of size 1 repeat, as in the gradient of a sum."""
    axes, dtype = list(zip(x.shape, multiples.tolist())), x.dtype
    if all(count == 1 for _, count in axes):
        return passed_on
    if any(1 not in axis for axis in axes):
        return None
    shape = tuple(size * count for size, count in axes)

    def repeat(x: Array) -> Array:
        result = np.empty(shape, dtype)
        result[...] = x
        return result

    return repeat


@gradient("Tile")
def _tile_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    x, multiples = op.inputs
    pairs = raw.Pack([multiples, measuring.shape(x, out_type=multiples.dtype.base_dtype)], axis=1)
    copies = raw.Reshape(grad, raw.Reshape(pairs, [-1]))
    total = raw.Sum(copies, raw.Range(0, measuring.size(pairs), 2))
    total.set_shape(x._shape)
    return total, None


def broadcast_to(input: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """Stretch axes of size 1, and add leading ones, until `input` has this shape."""
    return raw.BroadcastTo(input, shape, name=name)


def _broadcast_to_shape(x: Operand, shape: Operand) -> Shape:
    shape_rules.with_rank(shape, 1)
    target = shape_rules.shape_from(shape)
    if target is None or x.shape is None:
        return target
    needed = (None,) * (len(target) - x.rank) + tuple(None if n == 1 else n for n in x.shape)
    if not shape_rules.compatible(needed, target):
        raise ValueError(f"cannot broadcast {show(x.shape)} to {show(target)}.")
    return shape_rules.merge(needed, target)


@kernel("BroadcastTo", shape=_broadcast_to_shape, concrete=["shape"], fills=True, views=True)
def _broadcast_to(cx: Context, x: Array, shape: Array) -> Array:
    return cx.xp.broadcast_to(x, shape.tolist())


@gradient("BroadcastTo")
def _broadcast_to_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    x, target = op.inputs
    shape = measuring.shape(x, out_type=target.dtype.base_dtype)
    _, axes = raw.BroadcastGradientArgs(target, shape)
    return raw.Reshape(raw.Sum(grad, axes), shape), None
