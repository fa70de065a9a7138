"""Ops that change a tensor's axes: reshape, squeeze, transpose and their relatives."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient, numpy_lowering, passed_on
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, positive_axis, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring
from jflow.ops.arrays.combining import combine_at

no_gradient("InvertPermutation")


def reshape(tensor: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """Give the same elements in row-major order in a new shape, where one size may be -1."""
    return raw.Reshape(tensor, shape, name=name)


def _reshaped(x: Operand, shape: Operand) -> Shape:
    if shape.rank:
        shape_rules.with_rank(shape, 1)
    sizes = shape.partial
    if sizes is None:
        return None
    if sizes.count(-1) > 1 or any(n is not None and n < -1 for n in sizes):
        raise ValueError(
            f"cannot reshape to {show(sizes)}: only one size may be -1, and none less."
        )
    total = shape_rules.size(x.shape)
    result = tuple(None if n == -1 else n for n in sizes)
    if total is None or result.count(None) > 1 or (None in sizes and total == 0):
        return result
    # A single computed size can only be what a -1 would be.
    sizes = [-1 if n is None else n for n in sizes]
    given = math.prod(n for n in sizes if n != -1)
    if -1 not in sizes and given == total:
        return result
    if -1 in sizes and given and total % given == 0:
        return tuple(total // given if n == -1 else n for n in sizes)
    if -1 in sizes and given == total == 0:
        missing = math.prod(filter(None, x.shape)) // -math.prod(filter(None, sizes))
        return tuple(missing if n == -1 else n for n in sizes)
    raise ValueError(
        f"cannot reshape {show(x.shape)} to {show(sizes)}.\n'{x.name}' has {total} elements, but "
        f"the new shape needs {'a multiple of ' if -1 in sizes else ''}{given}."
    )


@kernel("Reshape", shape=_reshaped, concrete=["shape"], reshapes=True)
def _reshape(cx: Context, x: Array, shape: Array) -> Array:
    if x.size == 0:
        # NumPy cannot work out a -1 that stands beside a 0.
        return x.reshape(_reshaped(Operand("", x.shape), Operand("", shape.shape, shape)))
    return x.reshape(shape.tolist())


@gradient("Reshape", "ExpandDims", "Squeeze")
def _reshape_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [raw.Reshape(grad, measuring.shape(op.inputs[0])), None][: len(op.inputs)]


def expand_dims(
    input: TensorLike, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """Insert an axis of size 1, at position `axis` of the result, so that -1 appends it."""
    axis = renamed("axis", axis, "dim", dim)
    if axis is None:
        raise ValueError("tf.expand_dims needs an axis.")
    return raw.ExpandDims(input, axis, name=name)


def _expanded(x: Operand, dim: Operand) -> Shape:
    if shape_rules.size(dim.shape) not in (None, 1):
        raise ValueError(f"needs a single axis, but '{dim.name}' has shape {show(dim.shape)}.")
    if x.shape is None or dim.value is None:
        return None
    axis = positive_axis(dim.value.item(), x.rank + 1)
    return (*x.shape[:axis], 1, *x.shape[axis:])


@kernel("ExpandDims", shape=_expanded, concrete=["dim"], reshapes=True)
def _expand_dims(cx: Context, x: Array, dim: Array) -> Array:
    axis = dim.item() % (x.ndim + 1)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(
    input: TensorLike, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    """Remove the given axes, which must have size 1, or by default all that have."""
    axis = renamed("axis", axis, "squeeze_dims", squeeze_dims)
    return raw.Squeeze(input, squeeze_dims=[axis] if np.isscalar(axis) else axis, name=name)


def _squeezed(x: Operand, *, squeeze_dims: Any) -> Shape:
    if x.shape is None or (not squeeze_dims and None in x.shape):
        return None
    if not squeeze_dims:
        return tuple(n for n in x.shape if n != 1)
    axes = {positive_axis(axis, x.rank) for axis in squeeze_dims}
    for axis in axes:
        if x.shape[axis] not in (1, None):
            raise ValueError(f"cannot squeeze axis {axis} of {show(x.shape)}: its size is not 1.")
    return tuple(n for axis, n in enumerate(x.shape) if axis not in axes)


@kernel("Squeeze", shape=_squeezed, reshapes=True)
def _squeeze(cx: Context, x: Array, *, squeeze_dims: Any) -> Array:
    return x.reshape(_squeezed(Operand("", x.shape), squeeze_dims=squeeze_dims))


def transpose(
    a: TensorLike, perm: Any = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    """Make axis `i` of the result axis `perm[i]` of `a`; by default, reverse the axes."""
    with name_scope(name, "transpose", [a]) as scope:
        a = convert(a, name="a")
        if perm is None and a._shape is not None:
            perm = constant([*range(len(a._shape))][::-1], dtypes.int32, name="perm")
        elif perm is None:
            perm = raw.Range(raw.Rank(a) - 1, -1, -1)
        op_type = "ConjugateTranspose" if conjugate and a.dtype.is_complex else "Transpose"
        return raw.build(op_type, a, perm, name=scope)


def matrix_transpose(
    a: TensorLike, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swap the last two axes, leaving any before them as a batch."""
    with name_scope(name, "matrix_transpose", [a]):
        a = convert(a, name="a")
        if a._shape is None:
            rank = raw.Rank(a)
            perm = raw.ConcatV2([raw.Range(0, rank - 2, 1), [rank - 1, rank - 2]], 0)
        elif (rank := len(a._shape)) >= 2:
            perm = [*range(rank - 2), rank - 1, rank - 2]
        else:
            raise ValueError(f"tf.matrix_transpose needs rank 2 or more, but got {a!r}.")
        return transpose(a, perm, conjugate=conjugate)


def _transposed(x: Operand, perm: Operand) -> Shape:
    (count,) = shape_rules.with_rank(perm, 1)
    count = count if perm.value is None else perm.value.size
    if None not in (count, x.rank) and count != x.rank:
        raise ValueError(f"needs {x.rank} axes in perm to transpose {show(x.shape)}, not {count}.")
    if perm.value is None:
        rank = x.rank if count is None else count
        return None if rank is None else (None,) * rank
    axes = [positive_axis(axis, count) for axis in perm.value.tolist()]
    if len(set(axes)) < count:
        raise ValueError(f"needs each axis once in perm, but got {axes}.")
    sizes = shape_rules.with_rank(x, count)
    return tuple(sizes[axis] for axis in axes)


def _same_reshape(body: Any, x: Array, *others: Array, **attrs: Any) -> Any:
    shape = body(Context(), x, *others, **attrs).shape
    return passed_on if shape == x.shape else operator.methodcaller("reshape", shape)


numpy_lowering("Reshape")(lambda x, shape: _same_reshape(_reshape, x, shape))
numpy_lowering("ExpandDims")(lambda x, dim: _same_reshape(_expand_dims, x, dim))
numpy_lowering("Squeeze")(
    lambda x, *, squeeze_dims: _same_reshape(_squeeze, x, squeeze_dims=squeeze_dims)
)


@kernel("Transpose", shape=_transposed, concrete=["perm"], views=True)
def _transpose(cx: Context, x: Array, perm: Array) -> Array:
    return x.transpose(perm.tolist()) if x.ndim > 1 else x


@numpy_lowering("Transpose")
def _transposer(x: Array, perm: Array) -> Callable[[Array], Array]:
    return operator.methodcaller("transpose", perm.tolist()) if x.ndim > 1 else passed_on


@kernel("ConjugateTranspose", shape=_transposed, concrete=["perm"])
def _conjugate_transpose(cx: Context, x: Array, perm: Array) -> Array:
    return _transpose(cx, x.conj() if x.dtype.kind == "c" else x, perm)


@gradient("Transpose", "ConjugateTranspose")
def _transpose_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    return raw.build(op.type, grad, raw.InvertPermutation(op.inputs[1])), None


def invert_permutation(x: TensorLike, name: str | None = None) -> Tensor:
    """Give the vector `y` for which `y[x[i]] == i`."""
    return raw.InvertPermutation(x, name=name)


@kernel("InvertPermutation", shape=lambda x: shape_rules.with_rank(x, 1))
def _invert_permutation(cx: Context, x: Array) -> Array:
    xp, problem = cx.xp, "needs each number in [0, {}) once, but got {}."
    cx.require((x >= 0) & (x < x.size), lambda: problem.format(len(x), x))
    inverse = combine_at(cx, xp.full(x.size, -1, x.dtype), x, xp.arange(x.size, dtype=x.dtype))
    cx.require(inverse >= 0, lambda: problem.format(len(x), x))
    return inverse
