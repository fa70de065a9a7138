"""Joining tensors along an axis and taking them apart again."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules, static
from jflow.graph.arguments import formerly, renamed
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient, numpy_lowering, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, positive_axis, show
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.arrays import measuring

no_gradient("ConcatOffset")


def with_size(shape: Shape, axis: int, size: Any) -> Shape:
    """Replace one size of a shape. `axis` must not be negative."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Join tensors of one shape along a new axis, where `concat` uses one that exists."""
    if axis == 0:
        try:
            return convert(values, name=name or "stack")
        except (TypeError, ValueError):
            # Pack takes more kinds of item, and explains better what it cannot take.
            if isinstance(values, Operators):
                raise
    return raw.Pack(values, axis=axis, name=name)


def _stacked(values: list[Operand], *, axis: int) -> Shape:
    shape = None
    for x in values:
        if not shape_rules.compatible(shape, x.shape):
            raise ValueError(f"cannot stack '{x.name}' of shape {show(x.shape)} on {show(shape)}.")
        shape = shape_rules.merge(shape, x.shape)
    if shape is None:
        return None
    axis = positive_axis(axis, len(shape) + 1)
    return (*shape[:axis], len(values), *shape[axis:])


@kernel("Pack", shape=_stacked, joins=True)
def _pack(cx: Context, values: list[Array], *, axis: int) -> Array:
    return _stacker(values, axis=axis)(*values)


@numpy_lowering("Pack")
def _stacker(values: list[Array], *, axis: int) -> Callable[..., Array]:
    if axis == 0 and values[0].dtype != object:
        return lambda *values: np.array(values)  # Several times quicker than `stack` on scalars.
    return lambda *values: np.stack(values, axis)


xla_lowering("Pack")(lambda cx, values, *, axis: cx.xp.stack(values, axis))


@gradient("Pack")
def _pack_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    return raw.Unpack(grad, num=len(op.inputs), axis=op._attrs["axis"], name="unstack")


def unstack(
    value: TensorLike, num: Any = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """Give the list of slices along `axis`, which they lose; its size must be static or `num`."""
    if num is None:
        value = convert(value)
        if value._shape is not None and not -len(value._shape) <= axis < len(value._shape):
            raise ValueError(f"tf.unstack was given axis {axis}, which {value!r} does not have.")
        num = None if value._shape is None else value._shape[axis]
    if num is None:
        raise ValueError(f"Cannot infer num from the shape of {value!r}: pass it to tf.unstack.")
    return raw.Unpack(value, num=num, axis=axis, name=name) if num != 0 else []


def _unstacked(x: Operand, *, num: int, axis: int) -> Shape:
    if x.shape is None:
        return None
    axis = positive_axis(axis, x.rank)
    if x.shape[axis] not in (num, None):
        raise ValueError(f"cannot unstack axis {axis} of {show(x.shape)} into {num} tensors.")
    return x.shape[:axis] + x.shape[axis + 1 :]


@kernel("Unpack", shape=_unstacked, views=True)
def _unpack(cx: Context, x: Array, *, num: int, axis: int) -> list[Array]:
    return _unstacker(x, num=num, axis=axis)(x)


@numpy_lowering("Unpack")
def _unstacker(x: Array, *, num: int, axis: int) -> Callable[[Array], list[Array]]:
    before = (slice(None),) * (axis % x.ndim)
    keys = [(*before, index, ...) for index in range(num)]
    return lambda x: list(map(x.__getitem__, keys))


xla_lowering("Unpack")(lambda cx, x, *, axis: list(cx.xp.unstack(x, axis=axis)))


@gradient("Unpack")
def _unpack_gradient(op: Operation, *grads: Tensor) -> Tensor:
    return raw.Pack(grads, axis=op._attrs["axis"], name="stack")


def parallel_stack(values: Any, name: str | None = "parallel_stack") -> Tensor:
    """Stack tensors along a new first axis; their shape must be fully static."""
    with name_scope(name, "parallel_stack", values):
        rows = [raw.ExpandDims(value, 0) for value in values]
        if not shape_rules.is_known(rows[0]._shape):
            raise ValueError("tf.parallel_stack needs fully known shapes. Use tf.stack.")
        return raw.ParallelConcat(rows, shape=(len(rows), *rows[0]._shape[1:]))


def _parallel_concat_shape(values: list[Operand], *, shape: Shape) -> Shape:
    return shape_rules.merge(shape, (len(values), *shape_rules.matching(*values)[1:]))


@kernel("ParallelConcat", shape=_parallel_concat_shape)
def _parallel_concat(cx: Context, values: list[Array]) -> Array:
    return cx.xp.concatenate(values)


@formerly(concat_dim="axis")
def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Join tensors along an axis. TensorFlow 0.x's order, `concat(axis, values)`, works too."""
    if isinstance(values, int | np.integer):
        values, axis = axis, values
    if axis is None:
        raise TypeError("tf.concat needs an axis.")
    values = values if isinstance(values, list | tuple) else [values]
    if len(values) == 1:
        with name_scope(name, "concat", values):
            return raw.Identity(values[0], name="concat" if name is None else name)
    return raw.ConcatV2(values, axis, name=name)


def _concatenated(values: list[Operand], axis: Operand) -> Shape:
    if axis.shape != (1,):
        shape_rules.with_rank(axis, 0)
    ranked = [x for x in values if x.shape is not None]
    rank = shape_rules.merge_sizes(*(x.rank for x in ranked), what="ranks")
    if rank == 0:
        raise ValueError("cannot concatenate scalars. Use tf.stack.")
    if rank is None or axis.value is None:
        return rank and (None,) * rank
    position = positive_axis(axis.value.item(), rank)
    shape = None
    for x in ranked:
        others = with_size(x.shape, position, None)
        if not shape_rules.compatible(shape, others):
            raise ValueError(
                f"cannot join '{x.name}' of shape {show(x.shape)} to {show(shape)}.\n"
                f"The sizes must be equal on every axis but {position}."
            )
        shape = shape_rules.merge(shape, others)
    sizes = [x.shape and x.shape[position] for x in values]
    return with_size(shape, position, None if None in sizes else sum(sizes))


@kernel("ConcatV2", shape=_concatenated, concrete=["axis"], joins=True)
def _concat(cx: Context, values: list[Array], axis: Array) -> Array:
    return cx.xp.concatenate(values, axis.item())


@numpy_lowering("ConcatV2")
def _joiner(values: list[Array], axis: Array) -> Any:
    number = axis.item()
    return lambda *values: np.concatenate(values, number)


@kernel("Concat", shape=lambda axis, values: _concatenated(values, axis), concrete=["concat_dim"])
def _old_concat(cx: Context, axis: Array, values: list[Array]) -> Array:
    return _concat(cx, values, axis)


def _offset_shapes(axis: Operand, shapes: list[Operand]) -> list[Shape]:
    shape_rules.merge_all(shape_rules.with_rank(shape, 1) for shape in shapes)
    return [shape.shape for shape in shapes]


@kernel("ConcatOffset", shape=_offset_shapes, concrete=["concat_dim"])
def _concat_offset(cx: Context, axis: Array, shapes: list[Array]) -> list[Array]:
    chosen = np.arange(len(shapes[0]), dtype=np.int32) == axis.item() % len(shapes[0])
    for shape in shapes[1:]:
        cx.require((shape == shapes[0]) | chosen, "needs shapes that differ only along the axis.")
    steps = (shape * chosen for shape in shapes[:-1])
    return list(itertools.accumulate(steps, initial=np.zeros(len(chosen), np.int32)))


@gradient("ConcatV2")
def _concat_gradient(op: Operation, grad: Any) -> list[Any]:
    return [*_part_gradients(op.inputs[:-1], op.inputs[-1], grad), None]


@gradient("Concat")
def _old_concat_gradient(op: Operation, grad: Any) -> list[Any]:
    return [None, *_part_gradients(op.inputs[1:], op.inputs[0], grad)]


def _part_gradients(parts: Any, axis: Tensor, grad: Any) -> list[Any]:
    value = static.fold(axis)
    if value is None:
        position: Any = raw.Reshape(measuring.as_type(axis, dtypes.int32), [])
        sizes = [shape[position] for shape in raw.ShapeN(parts)]
    else:
        position = value.item()
        known = [x._shape and x._shape[position] for x in parts]
        sizes = [measuring.shape(x)[position] if n is None else n for x, n in zip(parts, known)]
    # Optimizers treat a variable's sparse gradient differently, so it has to stay sparse.
    # An eager tensor does not say where it came from.
    stays_sparse = any(
        x._variable is not None or x.graph._is_eager or x.op.type == "ReadVariableOp" for x in parts
    )
    if isinstance(grad, IndexedSlices) and stays_sparse and value is not None and parts[0]._shape:
        return _sparse_part_gradients(parts, sizes, position % len(parts[0]._shape), grad)
    grads = raw.SplitV(grad, sizes, position, num_split=len(parts), name="split")
    for piece, x in zip(grads, parts):
        piece.set_shape(x._shape)
    return grads


def _sparse_part_gradients(parts: Any, sizes: Any, axis: int, grad: IndexedSlices) -> list[Any]:
    shapes = [measuring.shape(x) for x in parts]
    if axis:
        pieces = raw.SplitV(grad.values, sizes, axis, num_split=len(parts))
        return [IndexedSlices(x, grad.indices, shape) for x, shape in zip(pieces, shapes)]
    grads, indices = [], convert(grad.indices)
    for shape in shapes:
        rows = measuring.as_type(shape[0], indices.dtype)
        inside = raw.Reshape(raw.Where((indices >= 0) & (indices < rows)), [-1])
        values = raw.GatherV2(grad.values, inside, 0)
        grads.append(IndexedSlices(values, raw.GatherV2(indices, inside, 0), shape))
        indices -= rows
    return grads


def split(
    value: TensorLike,
    num_or_size_splits: Any = None,
    axis: Any = 0,
    num: int | None = None,
    name: str | None = "split",
    *,
    split_dim: Any = None,
    num_split: Any = None,
) -> list[Tensor]:
    """Cut a tensor into equal parts, or into parts of given sizes, one of which may be -1.

    TensorFlow 0.x's order, `split(axis, count, value)`, works too.
    """
    splits = renamed("num_or_size_splits", num_or_size_splits, "num_split", num_split)
    axis = axis if split_dim is None else split_dim
    if isinstance(value, int | np.integer):
        value, axis = axis, value
    if splits is None:
        raise TypeError("tf.split needs num_or_size_splits.")
    if hasattr(splits, "__index__") and not isinstance(splits, np.ndarray | Operators):
        return raw.Split(axis, value, num_split=int(splits), name=name)
    sizes = convert(splits)
    if sizes._shape == ():
        raise ValueError(
            "tf.split needs a Python integer or a vector of sizes, not a scalar tensor."
        )
    num = (sizes._shape and sizes._shape[0]) if num is None else num
    if num is None:
        raise ValueError(f"Cannot infer num from the shape of {sizes!r}: pass it to tf.split.")
    return raw.SplitV(value, sizes, axis, num_split=num, name=name)


def _equal_parts(axis: Operand, x: Operand, *, num_split: int) -> Shape:
    if x.shape is None or axis.value is None:
        return x.shape and (None,) * x.rank
    position = positive_axis(axis.value.item(), x.rank)
    size = x.shape[position]
    if size is not None and size % num_split:
        raise ValueError(f"cannot split axis {position} of {show(x.shape)} evenly by {num_split}.")
    return with_size(x.shape, position, size and size // num_split)


@kernel("Split", shape=_equal_parts, concrete=["split_dim"], views=True)
def _split(cx: Context, axis: Array, x: Array, *, num_split: int) -> list[Array]:
    return _equal_cutter(axis, x, num_split=num_split)(x)


@numpy_lowering("Split")
def _equal_cutter(axis: Array, x: Array, *, num_split: int) -> Any:
    return _cutter(x, [x.shape[axis.item()] // num_split] * num_split, axis.item())


def _cutter(x: Array, sizes: list[int], axis: int) -> Any:
    edges = [0, *itertools.accumulate(sizes)]
    before = (slice(None),) * (axis % x.ndim)
    keys = [(*before, slice(*bounds)) for bounds in itertools.pairwise(edges)]
    return lambda x: list(map(x.__getitem__, keys))


def _resolve_sizes(sizes: list[Any], total: int | None) -> list[Any]:
    """Replace a -1 with what the other sizes leave."""
    if sizes.count(-1) > 1 or any(n is not None and n < -1 for n in sizes):
        raise ValueError(
            f"cannot split into {show(sizes)}: only one size may be -1, and none less."
        )
    if total is None or None in sizes:
        return [None if n == -1 else n for n in sizes]
    given = sum(n for n in sizes if n != -1)
    if (given > total) if -1 in sizes else (given != total):
        raise ValueError(f"cannot split an axis of size {total} into {sizes}.")
    return [total - given if n == -1 else n for n in sizes]


def _sized_parts(x: Operand, sizes: Operand, axis: Operand, *, num_split: int) -> Shape:
    shape_rules.merge_sizes(*shape_rules.with_rank(sizes, 1), num_split, what="numbers of parts")
    if x.shape is None or axis.value is None:
        return x.shape and (None,) * x.rank
    position = positive_axis(axis.value.item(), x.rank)
    resolved = _resolve_sizes(sizes.partial or [None] * num_split, x.shape[position])
    return [with_size(x.shape, position, size) for size in resolved]


@kernel("SplitV", shape=_sized_parts, concrete=["size_splits", "split_dim"], views=True)
def _split_v(cx: Context, x: Array, sizes: Array, axis: Array) -> list[Array]:
    return _sized_cutter(x, sizes, axis)(x)


@numpy_lowering("SplitV")
def _sized_cutter(x: Array, sizes: Array, axis: Array) -> Any:
    return _cutter(x, _resolve_sizes(sizes.tolist(), x.shape[axis.item()]), axis.item())


@gradient("Split")
def _split_gradient(op: Operation, *grads: Tensor) -> tuple[None, Tensor]:
    return None, concat(grads, op.inputs[0])


@gradient("SplitV")
def _split_v_gradient(op: Operation, *grads: Tensor) -> tuple[Tensor, None, None]:
    return concat(grads, op.inputs[2]), None, None
