"""Python's built-in functions, for tensors and datasets."""

from __future__ import annotations

import builtins
from collections.abc import Callable

import numpy as np

from jflow.autograph.loops import length
from jflow.autograph.state import is_staged
from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly
from jflow.graph.tensor import Tensor
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.host.py_func import py_func
from jflow.ops.maths.sequences import range as tensor_range

Overload = Callable[..., object]


def _is_dataset(value: object) -> bool:
    kind = type(value)
    return hasattr(kind, "_element_reader") and hasattr(kind, "zip") and not executing_eagerly()


def _as_number(value: object, dtype: DType) -> Tensor:
    tensor = convert(value)
    if tensor.dtype.base_dtype is dtypes.string:
        return raw.StringToNumber(tensor, out_type=dtype)
    return tensor if tensor.dtype is dtype else raw.Cast(tensor, DstT=dtype)


def _int(x: object, base: int = 10) -> Tensor:
    if base != 10:
        raise NotImplementedError(f"int() of a tensor takes only base 10, not base {base}.")
    return _as_number(x, dtypes.int32)


def _len(value: object) -> object:
    return value.size() if isinstance(value, TensorArray) else length(convert(value))


def _range(*bounds: Tensor) -> Tensor:
    if len(bounds) == 3:
        return tensor_range(*bounds)
    # Python's range is empty where tf.range would fail.
    start, stop = (0, *bounds)[-2:]
    return tensor_range(start, raw.Maximum(start, stop))


def _print(*values: object, **settings: object) -> object:
    def run(*arrays: np.ndarray) -> bool:
        given = iter(arrays)
        shown = (next(given) if is_tensor else value for value, is_tensor in zip(values, staged))
        texts = (x.decode(errors="replace") if isinstance(x, bytes) else x for x in shown)
        print(*texts, **{"flush": True, **settings})  # type: ignore[call-overload]
        return True

    staged = list(map(is_staged, values))
    return py_func(run, list(filter(is_staged, values)), dtypes.bool, name="print")


def _overload(builtin: Overload, staged: Overload, applies: Callable[[object], bool]) -> Overload:
    def call(*args: object, **kwargs: object) -> object:
        return (staged if any(map(applies, args)) else builtin)(*args, **kwargs)

    return call


def _zip(*iterables: object, **kwargs: bool) -> object:
    if all(map(_is_dataset, iterables)):
        return iterables[0].zip(iterables)  # type: ignore[attr-defined]
    raise TypeError("zip() of a dataset and something else would never end. Zip only datasets.")


_STAGED: dict[Overload, tuple[Overload, Callable[[object], bool]]] = {
    builtins.float: (lambda x: _as_number(x, dtypes.float32), is_staged),
    builtins.int: (_int, is_staged),
    builtins.len: (_len, lambda x: is_staged(x) or isinstance(x, TensorArray)),
    builtins.range: (_range, is_staged),
    builtins.print: (_print, is_staged),
    builtins.enumerate: (lambda dataset, start=0: dataset.enumerate(start), _is_dataset),
    builtins.zip: (_zip, _is_dataset),
}
OVERLOADS = {id(builtin): _overload(builtin, *rest) for builtin, rest in _STAGED.items()}
"""By the identity of the built-in function, since not all that is called can be hashed."""
