"""Shape arithmetic on sizes that are symbolic, as the batch size is under `jax.export`.

`tf.shape(x)` is then a `Sizes`. It stays one through slicing, joining and arithmetic, so that it
can be the shape of a Reshape or a Fill, and becomes a traced array wherever it is used as data.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from jflow.graph.context import Array, Context, is_concrete
from jflow.ir.op import ON_CONSTANTS, Op
from jflow.ops.control._buffers import Buffer


class Sizes(np.ndarray):
    """An array of Python integers and symbolic dimensions, with at least one of the latter."""

    declared: np.dtype
    """The dtype of the tensor whose value this is."""


def is_symbolic(value: Any) -> bool:
    """Say whether a value holds a symbolic size, or has one in its shape."""
    shape = [value.capacity] if isinstance(value, Buffer) else getattr(value, "shape", None) or ()
    return isinstance(value, Sizes) or any(map(is_symbolic_dim, shape))


def as_data(value: Any) -> Array:
    if not isinstance(value, Sizes):
        return value
    items = [jnp.asarray(size).astype(value.declared) for size in value.flat]
    return jnp.stack(items).reshape(value.shape)


def compute(cx: Context, op: Op, values: list[Array]) -> Sequence[Array]:
    """Trace an op that has a symbolic input. Shape rules cannot compare such sizes; JAX does."""
    dtypes: Any = op.dtypes
    if op.type in _MEASURES:
        return [_array(_MEASURES[op.type](v.shape), dtype) for v, dtype in zip(values, dtypes)]
    if op.type == "TensorArraySizeV3":
        return [_array(values[0].capacity, dtypes[0])]
    if all(map(is_concrete, values)) and all(
        each is not None and each.kind in "iu" for each in dtypes
    ):
        if op.type in _ARITHMETIC:
            operands = [np.asarray(value).astype(object) for value in values]
            return [_array(_ARITHMETIC[op.type](*operands), dtypes[0])]
        if op.type in _REDUCTIONS:
            axes, keeps = tuple(np.ravel(values[1]).tolist()), op.attrs["keep_dims"]
            found = _REDUCTIONS[op.type](np.asarray(values[0]), axes, keepdims=keeps)
            return [_array(found, dtypes[0])]
        count = sum(map(is_symbolic, values))
        if op.type in _MOVES and sum(map(is_symbolic, values[_MOVES[op.type]])) == count:
            return _moved(op, values)
    if op.type == "Range":
        start, limit, delta = (value.item() for value in values)
        return [jnp.arange(start, limit, delta, dtypes[0])]
    given = [value if at in op.concrete else as_data(value) for at, value in enumerate(values)]
    return op.compute(cx, given)


def _array(sizes: Any, dtype: Any) -> Array:
    array = np.array(sizes, object)
    if not any(map(is_symbolic_dim, array.flat)):
        return array.astype(dtype)
    found = array.view(Sizes)
    found.declared = dtype
    return found


def _moved(op: Op, values: list[Array]) -> list[Array]:
    """Run an op that only rearranges its elements, with a code in place of each symbolic one."""
    symbols: dict[int, Any] = {}

    def code(size: Any) -> int:
        if not is_symbolic_dim(size):
            return size
        symbols[number := _FIRST_CODE + len(symbols)] = size
        return number

    coded = [
        np.vectorize(code, [v.declared])(np.asarray(v)) if isinstance(v, Sizes) else v
        for v in values
    ]
    decode = np.frompyfunc(lambda number: symbols.get(number, number), 1, 1)
    results = op.run(ON_CONSTANTS, coded)
    return [_array(decode(value), dtype) for value, dtype in zip(results, op.dtypes)]


_FIRST_CODE = np.iinfo(np.int32).min

_MEASURES: dict[str, Callable[[Any], Any]] = {"Shape": tuple, "ShapeN": tuple, "Size": math.prod}

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Cast": lambda sizes: sizes,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Maximum": np.frompyfunc(jax.core.max_dim, 2, 1),
    "Minimum": np.frompyfunc(jax.core.min_dim, 2, 1),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Sub": operator.sub,
}

_REDUCTIONS: dict[str, Callable[..., Any]] = {"Prod": np.prod, "Sum": np.sum}

# The inputs that hold the elements, for each op that only rearranges them.
_MOVES = {
    **dict.fromkeys(["ExpandDims", "Gather", "GatherV2", "Reshape", "ReverseV2"], slice(1)),
    **dict.fromkeys(["Slice", "Squeeze", "StridedSlice", "SplitV", "Tile"], slice(1)),
    **dict.fromkeys(["Concat", "DynamicStitch", "Fill", "Select", "Split"], slice(1, None)),
    **dict.fromkeys(["Identity", "Pack", "Transpose", "Unpack"], slice(None)),
    "ConcatV2": slice(-1),
}
