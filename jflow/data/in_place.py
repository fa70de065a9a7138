"""Computing an example's large results in the batch that they are bound for.

A result's *ending* is the cast and the arithmetic that come last in it, as when an image is scaled
and centred. Done in the batch's own row, that needs no temporary arrays and no stacking.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.graph import dtypes, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.platform import aligned

# Smaller results are stacked sooner than Python can write them one by one.
_LEAST_BYTES = 1 << 13

_UFUNCS: dict[str, np.ufunc] = {
    "Add": np.add,
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
}
_FLOATS = (dtypes.float32, dtypes.float64)


def static_bytes(tensor: Tensor) -> int:
    """Give the size of a tensor of numbers, or 0 if the graph does not tell."""
    dtype = tensor.dtype._numpy
    if dtype.hasobject or not shape_rules.is_known(tensor._shape):
        return 0
    return math.prod(tensor._shape) * dtype.itemsize


class Ending:
    """Computes `result` from `inputs`, into a given array.

    It goes back no further than a tensor that `is_given`, or that something else uses too.
    """

    def __init__(self, cx: Context, result: Tensor, is_given: Callable[[Tensor], bool]) -> None:
        self._shape, self._dtype = result._shape, result.dtype._numpy
        source, links = result, []
        while not is_given(source) and (source is result or len(source.consumers()) == 1):
            op = source.op
            if (position := _carried(op)) is None:
                break
            if op.type in _UFUNCS:
                links.append((_UFUNCS[op.type], op.inputs[1 - position], position == 0))
            source = op.inputs[position]
            if op.type == "Cast":
                break
        self.inputs = list(dict.fromkeys([source, *(other for _, other, _ in links)]))
        self._shapes = [tensor._shape for tensor in self.inputs]
        self._links = [(f, self.inputs.index(other), first) for f, other, first in links[::-1]]
        self._is_copied = not links or source.dtype != result.dtype
        self._plan = functools.cache(
            functools.partial(cx.function, result.op._region, self.inputs, [result])
        )

    @classmethod
    def of(cls, cx: Context, result: Tensor, is_given: Callable[[Tensor], bool]) -> Ending | None:
        is_worthwhile = static_bytes(result) >= _LEAST_BYTES and not is_given(result)
        return cls(cx, result, is_given) if is_worthwhile else None

    def allocate(self, count: int) -> np.ndarray:
        return aligned.empty((count, *self._shape), self._dtype)

    def write(self, cx: Context, values: Sequence[Array], row: np.ndarray) -> Array:
        """Return `row`, or a new array if `set_shape` promised other shapes than these."""
        if [value.shape for value in values] != self._shapes:
            return self._plan()(cx, *values)[0]
        x = values[0]
        if self._is_copied:
            row[...], x = x, row
        for ufunc, index, is_first in self._links:
            y = _widened(values[index], row.shape)
            x = ufunc(x, y, out=row) if is_first else ufunc(y, x, out=row)
        return row


def _carried(op: Operation) -> int | None:
    """Find the input of which `op` only changes each element, if it is such an op."""
    result = op.outputs[0]
    if op.control_inputs or not all(shape_rules.is_known(x._shape) for x in op.inputs):
        return None
    fitting = (at for at, x in enumerate(op.inputs) if x._shape == result._shape)
    if op.type == "Identity":
        return next(fitting, None)
    if result.dtype not in _FLOATS:
        return None
    if op.type == "Cast":
        is_plain = op.inputs[0].dtype._numpy.kind in "biuf" and not op._attrs["Truncate"]
        return next(fitting, None) if is_plain else None
    if op.type in ("Maximum", "Minimum") and not _is_number(op.inputs[1]):
        return None  # NumPy would pass on a NaN in the second input, which TensorFlow drops.
    return next(fitting, None) if op.type in _UFUNCS else None


def _is_number(tensor: Tensor) -> bool:
    return tensor.op.type == "Const" and not np.isnan(tensor.op._attrs["value"]).any()


def _widened(value: Array, shape: tuple[int, ...]) -> Array:
    """Repeat a value for each channel along a whole row, or NumPy starts a loop for each pixel."""
    if len(shape) > 2 and 1 < value.size == shape[-1] == value.shape[-1]:
        return value.reshape(1, -1).repeat(shape[-2], 0)
    return value


class Batches:
    """The arrays that the results of `count` examples go into. Threads may fill different rows."""

    def __init__(self, endings: Sequence[Ending | None], count: int) -> None:
        self._endings = endings
        self.arrays: list[Any] = [ending and ending.allocate(count) for ending in endings]
        self.are_filled = True

    def finish(self, cx: Context, index: int, values: list[Array]) -> list[Array]:
        """Give one example's results, from each ending's inputs and the other results in turn."""
        results, start = [], 0
        for ending, array in zip(self._endings, self.arrays):
            if ending is None:
                results.append(values[start])
                start += 1
                continue
            row, stop = array[index], start + len(ending.inputs)
            with np.errstate(all="ignore"):
                results.append(ending.write(cx, values[start:stop], row))
            if results[-1] is not row:
                self.are_filled = False
            start = stop
        return results
