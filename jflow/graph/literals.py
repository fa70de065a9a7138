"""Turning Python and NumPy values into arrays, by TensorFlow's rules for dtypes."""

from __future__ import annotations

import contextlib
import numbers
import operator
from array import array as PythonArray
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jflow.graph import dtypes
from jflow.graph.dtypes import DType
from jflow.graph.shapes import Dimension, TensorShape, show, to_shape
from jflow.graph.tensor import Tensor

_PLAIN_DTYPES = {
    each._numpy: each
    for each in (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.uint8)
}


def plain_array(value: object, dtype: DType | None) -> tuple[np.ndarray, DType] | None:
    """Do quickly what `to_array` does for an axis, a shape, a factor or an array, or give None."""
    if type(value) is np.ndarray:
        own = _PLAIN_DTYPES.get(value.dtype)
        return (value.copy(), own) if own is not None and (dtype is None or dtype is own) else None
    if type(value) is float:
        dtype = dtypes.float32 if dtype is None else dtype
        if (dtype is dtypes.float32 or dtype is dtypes.float64) and -1e38 < value < 1e38:
            return np.array(value, dtype._numpy), dtype
    elif type(value) is int or (isinstance(value, list | tuple) and {*map(type, value)} == {int}):
        dtype = dtypes.int32 if dtype is None else dtype
        if dtype is dtypes.int32 or dtype is dtypes.int64:
            try:
                return np.array(value, dtype._numpy), dtype
            except OverflowError:
                pass
    return None


def to_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """Make a new array. Python values must fit `dtype`; NumPy arrays are cast to it.

    Without a dtype, Python floats become float32 and ints int32 if they fit.
    """
    if value is None:
        raise ValueError("None values not supported: there is no tensor for None.")
    if isinstance(value, TensorShape | Dimension):
        value, dtype = _sizes(value), dtype or dtypes.int32
    elif _is_array_like(value):
        return _from_numpy(np.asarray(value), dtype)
    leaves = list(_leaves(value))
    if dtype is None and leaves and isinstance(leaves[0], str | bytes):
        dtype = dtypes.string
    if dtype is dtypes.string:
        return to_strings(value)
    kinds = {type(leaf): leaf for leaf in leaves}
    for leaf in kinds.values():
        if not _fits(leaf, dtype):
            wanted = "a number, string or bool" if dtype is None else dtype.name
            raise TypeError(
                f"Expected {wanted}, got {leaf!r} of type '{type(leaf).__name__}' instead."
            )
    if Dimension in kinds or isinstance(value, range):
        value = _sizes(value)
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError(
            f"Cannot make a tensor from rows of unequal length: {value!r:.200}"
        ) from None
    if dtype is not None and dtype.is_integer and array.dtype.kind in "fO":
        return wrapped(value, dtype._numpy)  # NumPy takes [2**63, 1] for floats.
    return _cast(array, dtype or _python_dtype(array))


def by_first_item(value: Sequence[object], array: np.ndarray) -> np.ndarray:
    """Give a list's array the dtype that eager execution infers, which a graph does not."""
    first = next(_leaves(value), None)
    if array.dtype.kind == "f" and getattr(first, "dtype", None) == np.float64:
        return np.array(value, np.float64)
    if array.dtype.kind in "iu" and np.array_equal(array, narrow := array.astype(np.int32)):
        return narrow
    return array.astype(np.complex128) if array.dtype.kind == "c" else array


def wrapped(value: Any, dtype: np.dtype) -> np.ndarray:
    """Keep the low bits of Python integers, which NumPy refuses where `dtype` cannot hold them."""
    items = np.array(value, object)
    whole = list(map(int, items.flat))
    if not all(-(1 << 63) <= item < 1 << 64 for item in whole):
        raise OverflowError("an integer needs more than 64 bits.")
    return (
        np.array([item % (1 << 64) for item in whole], np.uint64).astype(dtype).reshape(items.shape)
    )


def _is_array_like(value: Any) -> bool:
    """Recognise NumPy's values and those that it can read whole, such as a Pillow image."""
    # As an array, NumPy's own bytes would lose the zeros at their end.
    if isinstance(value, Tensor | list | tuple | bytes):
        return False
    protocols = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    return protocols or isinstance(value, PythonArray)


def _python_dtype(array: np.ndarray) -> DType:
    if array.dtype == np.float64:
        return dtypes.float32
    if array.dtype == np.int64 and np.array_equal(array, array.astype(np.int32)):
        return dtypes.int32
    if array.dtype == object:
        raise TypeError("An integer is too large for int64.")
    return dtypes.as_dtype(array.dtype)


def _from_numpy(array: np.ndarray, dtype: DType | None) -> np.ndarray:
    if array.dtype.kind in "SU" and dtype not in (None, dtypes.string):
        raise TypeError(f"Expected {dtype.name}, got an array of strings instead.")  # type: ignore[union-attr]
    if array.dtype.kind == "O" and dtype is None:
        return to_array(array.tolist()) if array.size else array.copy()
    dtype = dtype or dtypes.as_dtype(array.dtype)
    return to_strings(array) if dtype is dtypes.string else _cast(array, dtype)


def _cast(array: np.ndarray, dtype: DType) -> np.ndarray:
    with np.errstate(all="ignore"):
        return array.astype(dtype._numpy, order="C")


def to_strings(value: Any) -> np.ndarray:
    """Make an object array of bytes, encoding any text as UTF-8."""
    array = np.array(value, dtype=object, order="C")
    flat = array.reshape(-1)
    items = flat.tolist()
    if operator.countOf(map(type, items), bytes) == len(items):
        return array
    with contextlib.suppress(TypeError):  # Not all are text.
        return np.fromiter(map(str.encode, items), object, len(items)).reshape(array.shape)
    for index, item in enumerate(flat):
        if type(item) is not bytes:
            if isinstance(item, list | tuple):
                raise ValueError("Cannot make a tensor of strings from rows of unequal length.")
            if not isinstance(item, str | bytes | bytearray):
                kind = type(item).__name__
                raise TypeError(f"Expected string, got {item!r:.200} of type '{kind}' instead.")
            flat[index] = item.encode() if isinstance(item, str) else bytes(item)
    return array


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | range | TensorShape):
        for item in value:
            if type(item) in (int, float):
                yield item
            else:
                yield from _leaves(item)
    elif isinstance(value, np.ndarray):
        yield from value.flat[:1]
    else:
        yield value


def _sizes(value: Any) -> Any:
    if isinstance(value, list | tuple | range | TensorShape):
        return [_sizes(item) for item in value]
    if isinstance(value, Dimension):
        if value.value is None:
            raise ValueError(
                "Cannot convert an unknown Dimension to a Tensor. Use tf.shape(tensor) for "
                "sizes that are known only at run time, or -1 in tf.reshape."
            )
        return value.value
    return value


def _fits(leaf: Any, dtype: DType | None) -> bool:
    if isinstance(leaf, bool | np.bool_):
        return True
    if isinstance(leaf, Dimension):
        return leaf.value is not None and dtype is not dtypes.bool
    if dtype is None or dtype.is_complex:
        return isinstance(leaf, numbers.Complex) or type(leaf).__name__ == "bfloat16"
    if dtype.is_floating:
        return isinstance(leaf, numbers.Real) or type(leaf).__name__ == "bfloat16"
    return (dtype.is_integer or dtype.is_quantized) and isinstance(leaf, numbers.Integral)


def with_shape(array: np.ndarray, shape: Any, verify: bool = False) -> np.ndarray:
    """Give `array` a shape, repeating its last element to fill it."""
    sizes: Any = to_shape(shape)
    if None in sizes:
        raise TypeError(f"A constant needs a fully known shape, not {show(sizes)}.")
    if verify and array.shape != sizes:
        raise TypeError(f"Expected a value of shape {show(sizes)}, got {show(array.shape)}.")
    result = np.empty(sizes, array.dtype)
    if array.size > result.size and (array.size > 1 or array.ndim):
        raise ValueError(
            f"Too many elements provided: shape {show(sizes)} holds {result.size}, "
            f"but {array.size} were given."
        )
    flat = result.reshape(-1)
    flat[: array.size] = array.reshape(-1)[: result.size]
    flat[array.size :] = array.flat[-1] if array.size else b"" if array.dtype == object else 0
    return result
