"""Shape arithmetic on sizes that are symbolic, in a padded program or under `jax.export`.

`tf.shape(x)` is then a `Sizes`. It stays one through slicing, joining and arithmetic, so that it
can be the shape of a Reshape or a Fill, and becomes a traced array wherever it is used as data.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jflow.graph import symbolic
from jflow.graph.context import Array, is_concrete
from jflow.ir.op import ON_CONSTANTS, Op
from jflow.ir.values import LONGEST_SHAPE
from jflow.ops.control._buffers import Buffer

if TYPE_CHECKING:
    from jflow.backends.xla.tracing import Trace


class Sizes(np.ndarray):
    """An array of Python integers and symbolic dimensions, with at least one of the latter."""

    declared: np.dtype
    """The dtype of the tensor whose value this is."""


def is_symbolic(value: Any) -> bool:
    """Say whether a value holds a symbolic size, or has one in its shape."""
    if isinstance(value, Buffer):
        shapes = [value.element or (), *(leaf.shape for leaf in jax.tree.leaves(value))]
        shape = [value.capacity, *(size for each in shapes for size in each)]
    else:
        shape = getattr(value, "shape", None) or []
    return isinstance(value, Sizes) or any(map(symbolic.is_symbolic, shape))


def as_data(value: Any) -> Array:
    if not isinstance(value, Sizes):
        return value
    items = [jnp.asarray(size).astype(value.declared) for size in value.flat]
    return jnp.stack(items).reshape(value.shape)


def compute(cx: Trace, op: Op, values: list[Array]) -> Sequence[Array]:
    """Trace an op that has a symbolic input, without its shape rule."""
    dtypes: Any = op.dtypes
    if op.type in _MEASURES:
        return [array(_MEASURES[op.type](v.shape), dtype) for v, dtype in zip(values, dtypes)]
    if op.type == "TensorArraySizeV3" and values[0].count is None:
        return [array(values[0].capacity, dtypes[0])]
    is_short = all(is_concrete(value) and value.size <= LONGEST_SHAPE for value in values)
    if is_short and (found := _on_sizes(cx, op, values)) is not None:
        return found
    if op.type == "Range" and dtypes[0].kind in "iu":
        start, limit, delta = (value.item() for value in values)
        steps = lax.iota(dtypes[0], -((start - limit) // delta))
        if (start, delta) == (0, 1):
            cx.ranges[id(steps)] = steps
        return [steps if (start, delta) == (0, 1) else steps * delta + start]
    given = [value if at in op.concrete else as_data(value) for at, value in enumerate(values)]
    return op.compute(cx, given)


def _on_sizes(cx: Trace, op: Op, values: list[Array]) -> list[Array] | None:
    """Compute an op on sizes, if its results are sizes too, or are the same for all of them."""
    dtypes: Any = op.dtypes
    if op.type in _COMPARISONS and all(value.dtype.kind in "iuO" for value in values):
        gaps = np.asarray(np.subtract(*(np.asarray(value).astype(object) for value in values)))
        is_known = not any(map(symbolic.is_symbolic, gaps.flat))
        return [np.asarray(_COMPARISONS[op.type](gaps, 0), bool)] if is_known else None
    if not all(each is not None and each.kind in "iu" for each in dtypes):
        return None
    if op.type in _ARITHMETIC:
        operands = [np.asarray(value).astype(object) for value in values]
        return [array(_ARITHMETIC[op.type](*operands), dtypes[0])]
    if op.type in _REDUCTIONS:
        axes, keeps = tuple(np.ravel(values[1]).tolist()), op.attrs["keep_dims"]
        return [array(_REDUCTIONS[op.type](np.asarray(values[0]), axes, keepdims=keeps), dtypes[0])]
    if op.type in _GIVING_SIZES:
        found = op.kernel(cx, *op.arguments([np.asarray(value) for value in values]))
        return list(map(array, [found] if op.is_single else found, dtypes))
    count = sum(map(is_symbolic, values))
    if op.type in _MOVES and sum(map(is_symbolic, values[_MOVES[op.type]])) == count:
        found = _moved(op, values)
        return found if all(each.size <= LONGEST_SHAPE for each in found) else None
    return None


def array(sizes: Any, dtype: Any, shape: Any = None) -> Array:
    """Make the value of an integer tensor, which is a `Sizes` if any element is symbolic."""
    items = np.array(sizes, object) if shape is None else np.array(sizes, object).reshape(shape)
    if not any(map(symbolic.is_symbolic, items.flat)):
        return items.astype(dtype)
    found = items.view(Sizes)
    found.declared = dtype
    return found


def _moved(op: Op, values: list[Array]) -> list[Array]:
    """Run an op that only rearranges its elements, with a code in place of each symbolic one."""
    symbols: dict[int, Any] = {}

    def code(size: Any) -> int:
        if not symbolic.is_symbolic(size):
            return size
        symbols[number := _FIRST_CODE + len(symbols)] = size
        return number

    coded = [
        np.vectorize(code, [v.declared])(np.asarray(v)) if isinstance(v, Sizes) else v
        for v in values
    ]
    decode = np.frompyfunc(lambda number: symbols.get(number, number), 1, 1)
    results = op.run(ON_CONSTANTS, coded)
    return [array(decode(value), dtype) for value, dtype in zip(results, op.dtypes)]


_FIRST_CODE = np.iinfo(np.int32).min

_MEASURES: dict[str, Callable[[Any], Any]] = {"Shape": tuple, "ShapeN": tuple, "Size": math.prod}

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Cast": lambda sizes: sizes,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Maximum": np.frompyfunc(symbolic.larger, 2, 1),
    "Minimum": np.frompyfunc(symbolic.smaller, 2, 1),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Sub": operator.sub,
}

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "NotEqual": operator.ne,
}

# These kernels compute with Python's operators, so they can be given the sizes themselves.
_GIVING_SIZES = {"BroadcastArgs", "ConcatOffset"}

_REDUCTIONS: dict[str, Callable[..., Any]] = {"Prod": np.prod, "Sum": np.sum}

# The inputs that hold the elements, for each op that only rearranges them.
_MOVES = {
    **dict.fromkeys(["ExpandDims", "Gather", "GatherV2", "Reshape", "ReverseV2"], slice(1)),
    **dict.fromkeys(["Slice", "Squeeze", "StridedSlice", "SplitV", "Tile"], slice(1)),
    **dict.fromkeys(["Concat", "DynamicStitch", "Fill", "Select", "Split"], slice(1, None)),
    **dict.fromkeys(["Identity", "Pack", "Transpose", "Unpack"], slice(None)),
    "ConcatV2": slice(-1),
}
