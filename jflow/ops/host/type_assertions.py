"""Assertions about dtypes, ranks and shapes, which fail while the graph is built if they can."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, static
from jflow.graph.composite import CompositeTensor
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import show
from jflow.graph.shapes import Dimension
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import group, no_op, with_dependencies
from jflow.ops.host.assertions import assert_


def _after(message: Any, problem: str) -> str:
    return f"{message}. {problem}" if message else problem


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: Any = None) -> Operation:
    """Raise TypeError at once unless the dtype is `tf_type`, and otherwise give a no-op."""
    with name_scope(name, "assert_type", [tensor]):
        tensor, wanted = convert(tensor, name="tensor"), dtypes.as_dtype(tf_type)
        if tensor.dtype != wanted:
            problem = f"{tensor.name} must be of type {wanted.name}, not {tensor.dtype.name}."
            raise TypeError(_after(message, problem))
        return no_op("statically_determined_correct_type")


def assert_integer(x: TensorLike, message: Any = None, name: Any = None) -> Operation:
    """Raise TypeError at once unless `x` has an integer dtype, and otherwise give a no-op."""
    with name_scope(name, "assert_integer", [x]):
        x = convert(x, name="x")
        if not x.dtype.is_integer:
            raise TypeError(_after(message, f"{x.name} must hold integers, not {x.dtype.name}."))
        return no_op("statically_determined_was_integer")


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> DType:
    """Return the one floating-point dtype of `tensors` and `dtype`, or float32 if neither says."""
    found = [t.dtype.base_dtype for t in tensors or () if t is not None]
    dtype = dtypes.as_dtype(dtype or next(iter(found), dtypes.float32))
    if any(other != dtype for other in found):
        names = ", ".join(other.name for other in found)
        raise ValueError(f"Expected every tensor to be {dtype.name}, but they are {names}.")
    if not dtype.is_floating:
        raise ValueError(f"Expected floating point type, got {dtype.name}.")
    return dtype


def assert_proper_iterable(values: Any) -> None:
    """Raise TypeError unless `values` is iterable and is not one tensor, array or string."""
    single = isinstance(values, Tensor | CompositeTensor | np.ndarray | str | bytes)
    if single or not hasattr(values, "__iter__"):
        raise TypeError(f"Expected a list or another iterable, not one {type(values).__name__}.")


def assert_scalar(tensor: TensorLike, name: Any = None, message: Any = None) -> Tensor:
    """Give the tensor back, or raise ValueError at once if its static shape is not `[]`."""
    with name_scope(name, "assert_scalar", [tensor]) as scope:
        tensor = convert(tensor, name=scope)
        if tensor._shape != ():
            problem = f"Expected scalar shape for {tensor.name}, saw shape: {show(tensor._shape)}."
            raise ValueError(_after(message, problem))
        return tensor


def assert_scalar_int(tensor: TensorLike, name: Any = None) -> Tensor:
    tensor = assert_scalar(tensor, name or "assert_scalar_int")
    if not tensor.dtype.is_integer:
        raise ValueError(f"Expected an integer for {tensor.name}, not {tensor.dtype.name}.")
    return tensor


def _assert_rank(
    x: Any,
    ranks: Iterable[Any],
    fits: Callable[[Any, Any], Any],
    wanted: str,
    data: Any,
    summarize: Any,
    message: Any,
) -> Operation:
    """Assert that `fits(rank of x, rank)` for one of `ranks`."""
    x, ranks = convert(x, name="x"), [convert(rank, name="rank") for rank in ranks]
    for rank in ranks:
        if rank.dtype.base_dtype != dtypes.int32:
            raise TypeError(f"A rank must be of type int32, not {rank.dtype.name}.")
        if rank._shape not in ((), None):
            raise ValueError(f"Rank must be a scalar, not of shape {show(rank._shape)}.")
    known = [static.constant_value(rank) for rank in ranks]
    claim = f"Tensor {x.name} must have {wanted}"
    if x._shape is not None and None not in known:
        if not any(fits(len(x._shape), rank) for rank in known):
            problem = f"{claim} {', '.join(map(str, known))}, but its shape is {show(x._shape)}."
            raise ValueError(_after(message, problem))
        return no_op("static_checks_determined_all_ok")
    actual = raw.Rank(x)
    flags = [raw.Equal(actual, r) if fits is operator.eq else fits(actual, r) for r in ranks]
    if data is None:
        data = [message or "", claim, *ranks, "Received shape: ", raw.Shape(x)]
    return assert_(functools.reduce(raw.LogicalOr, flags), data, summarize)


def assert_rank(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: Any = None,
) -> Operation:
    """Make an op that fails unless `x` has `rank` axes; a wrong static rank raises at once."""
    with name_scope(name, "assert_rank", [x, rank]):
        return _assert_rank(x, [rank], operator.eq, "rank", data, summarize, message)


def assert_rank_at_least(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: Any = None,
) -> Operation:
    """Make an op that fails if `x` has under `rank` axes; a wrong static rank raises at once."""
    with name_scope(name, "assert_rank_at_least", [x, rank]):
        return _assert_rank(x, [rank], operator.ge, "rank at least", data, summarize, message)


def assert_rank_in(
    x: Any,
    ranks: Any,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: Any = None,
) -> Operation:
    """Make an op that fails unless the rank is in `ranks`; a wrong static one raises at once."""
    with name_scope(name, "assert_rank_in", [x]):
        return _assert_rank(x, ranks, operator.eq, "rank in", data, summarize, message)


def _symbols(shape: Any) -> tuple[list[Any], bool]:
    """Split a specification into its sizes and whether more axes may come before them."""
    sizes = [size.value if isinstance(size, Dimension) else size for size in shape]
    open_ended = [size is Ellipsis or (isinstance(size, str) and size == "*") for size in sizes]
    if any(open_ended[1:]):
        raise ValueError(f"In the shape {shape}, `...` or '*' may only come first.")
    sizes = [int(size) if isinstance(size, str) and size.isdigit() else size for size in sizes]
    return (sizes[1:], True) if any(open_ended) else (sizes, False)


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> Operation:
    """Assert pairs of a tensor and its shape, where a name such as 'N' is one size throughout.

    None and '.' match any size, and a leading `...` any number of axes. A scalar counts as `[1]`.
    """
    pairs = list(shapes.items() if isinstance(shapes, dict) else shapes)
    named: dict[Any, Any] = {}
    checks = []
    with name_scope(name, "assert_shapes", [x for x, _ in pairs]):
        for x, shape in pairs:
            if shape is None:
                continue
            x, (sizes, open_ended) = convert(x), _symbols(shape)
            if open_ended:
                checks.append(assert_rank_at_least(x, len(sizes), data, summarize, message))
            else:
                ranks = [0, 1] if len(sizes) < 2 else [len(sizes)]
                checks.append(assert_rank_in(x, ranks, data, summarize, message))
            for axis, symbol in enumerate(sizes or [1] * (not open_ended), -max(len(sizes), 1)):
                if symbol is None or symbol == ".":
                    continue
                with control_dependencies(checks[-1:]):
                    actual = _size(x, axis)
                expected = symbol if isinstance(symbol, int) else named.setdefault(symbol, actual)
                claim = _after(message, f"Axis {axis} of {x.name} must have size {symbol}:")
                if isinstance(actual, Tensor) or isinstance(expected, Tensor):
                    shown = data or [claim, expected, "Received shape: ", raw.Shape(x)]
                    checks.append(assert_(raw.Equal(actual, expected), shown, summarize))
                elif actual != expected:
                    raise ValueError(f"{claim} expected {expected}, but got {show(x._shape)}.")
        return group(checks)


def _size(x: Tensor, axis: int) -> Any:
    """Give the size of an axis counted from the end, as a number if it is known."""
    known = None if x._shape is None else (1, *x._shape)[axis]
    return raw.ConcatV2([[1], raw.Shape(x)], 0)[axis] if known is None else known


def with_shape(expected_shape: Any, tensor: Tensor) -> Tensor:
    """Return `tensor` with this shape, which is checked when the graph runs if not before."""
    if isinstance(expected_shape, Tensor):
        with name_scope("with_shape", values=[tensor]):
            actual = raw.Shape(tensor, out_type=expected_shape.dtype)
            same = raw.All(raw.Equal(expected_shape, actual), 0)
            claim = [f"Wrong shape for {tensor.name} [expected] [actual].", expected_shape, actual]
            checks = [assert_rank(tensor, raw.Size(expected_shape)), assert_(same, claim)]
            return with_dependencies(checks, tensor)
    return raw.EnsureShape(tensor, shape=np.ravel(expected_shape).astype(int).tolist())


def with_same_shape(expected_tensor: Tensor, tensor: Tensor) -> Tensor:
    known = expected_tensor.shape.is_fully_defined()
    return with_shape(expected_tensor._shape if known else raw.Shape(expected_tensor), tensor)
