"""NumPy 1's rules for the dtype of arithmetic that has a scalar in it.

Between two scalars, a Python number counted as 64 bits wide. Beside an array, a scalar counted as
the smallest dtype that holds its value, unless it was of a higher kind than the array.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import cast

import numpy as np

from jflow_2019 import comparisons, runtime, vectors

Number = int | float | complex | np.number | np.bool_

_WIDE = {int: np.int64, float: np.float64, complex: np.complex128}
_SCALARS = [np.dtype(code).type for code in "?bBhHiIlLqQefdFD"]
_ARRAYS = np.ndarray, np.memmap, np.matrix
_CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 2}
_FLOAT_LIMITS = (65000, np.dtype("f2")), (3.4e38, np.dtype("f4"))


def _widened(number: Number) -> object:
    try:
        return _WIDE[type(number)](number)
    except OverflowError:
        return np.asarray(number)[()]


def _smallest_dtype(value: Number, is_signed: bool) -> np.dtype:
    if isinstance(value, float | np.floating):
        size = math.fabs(value) if math.isfinite(value) else 0
        return next((dtype for limit, dtype in _FLOAT_LIMITS if size < limit), np.dtype("f8"))
    if is_signed and isinstance(value, int | np.integer) and 0 <= value < 2**63:
        return np.min_scalar_type(-1 - int(value))
    return np.min_scalar_type(value)


_promoted = functools.cache(np.promote_types)


def beside_array(array: np.ndarray, scalar: Number) -> object:
    """Cast a scalar to the dtype that its arithmetic with `array` had."""
    dtype, kind = array.dtype, type(scalar)
    if not array.ndim:
        return _widened(scalar) if kind in _WIDE and dtype.kind in _CATEGORIES else scalar
    # Most numbers are small, and both versions then keep the array's dtype.
    if (kind is int and 0 <= scalar < 128) or (kind is float and -65000 < scalar < 65000):  # type: ignore[operator]
        return scalar
    if _CATEGORIES.get(dtype.kind, -1) < _CATEGORIES[np.dtype(kind).kind]:
        return scalar
    result = _promoted(dtype, _smallest_dtype(scalar, dtype.kind == "i"))
    return result.type(scalar) if result.kind in _CATEGORIES else scalar


def together(*values: object) -> list[object]:
    """Cast the scalars among any number of operands."""
    numbers: list[np.ndarray] = [x for x in values if type(x) in runtime.NUMPY]  # type: ignore[misc]
    if not numbers or any(x.dtype.kind not in _CATEGORIES for x in numbers):
        return list(values)
    arrays = [x for x in numbers if x.ndim]
    kinds = [np.dtype(type(x)).kind for x in values if type(x) in _WIDE]
    highest = max(_CATEGORIES[kind] for kind in [*kinds, *(x.dtype.kind for x in numbers)])
    if not any(_CATEGORIES[x.dtype.kind] == highest for x in arrays):
        return [_widened(x) if type(x) in _WIDE else x for x in values]  # type: ignore[arg-type]
    sample = np.empty(1, np.result_type(*arrays))
    scalars = (runtime.operands(sample, x)[1] for x in values)
    return [sample.dtype.type(x) if type(x) in _WIDE else x for x in scalars]


def _preferring_signed(rule: runtime.Rule) -> runtime.Rule:
    """These operators took the first dtype that would do, and the signed one came first."""

    def signed(scalar: object, array: object) -> object:
        if isinstance(scalar, np.unsignedinteger) and isinstance(array, np.ndarray) and array.ndim:
            dtype = np.dtype(scalar.dtype.char.lower())
            is_wider = array.dtype.kind == "u" and scalar.itemsize > array.itemsize
            if is_wider and int(scalar) <= np.iinfo(dtype).max:
                return dtype.type(scalar)
        return scalar

    def cast_both(left: object, right: object) -> tuple[object, object]:
        left, right = rule(left, right)
        return signed(left, right), signed(right, left)

    return cast_both


def _in_single(left: object, right: object) -> tuple[object, object]:
    return np.float32(left), np.float32(right)  # type: ignore[arg-type]


def _of_arrays(left: np.ndarray, right: np.ndarray) -> tuple[object, object]:
    if left.ndim and not right.ndim and right.dtype.kind in _CATEGORIES:
        return left, beside_array(left, cast(Number, right[()]))
    if right.ndim and not left.ndim and left.dtype.kind in _CATEGORIES:
        return beside_array(right, cast(Number, left[()])), right
    return left, right


def _widened_if_scalar(array: np.ndarray) -> object:
    return array if array.ndim or array.dtype.kind not in _CATEGORIES else runtime.widen(array[()])


def _beside_holder(holder: np.ndarray, scalar: Number | np.ndarray) -> tuple[object, object]:
    """A masked array takes any scalar for an array, and pandas takes any for a Python number."""
    if isinstance(scalar, np.ndarray):
        is_number = not scalar.ndim and scalar.dtype.kind in _CATEGORIES
        return _beside_holder(holder, scalar[()]) if is_number else (holder, scalar)
    dtypes = set(holder.dtypes) if hasattr(type(holder), "columns") else {holder.dtype}  # type: ignore[attr-defined]
    dtype = dtypes.pop() if holder.ndim and len(dtypes) == 1 else None
    if not (isinstance(dtype, np.dtype) and dtype.kind in _CATEGORIES):
        return holder, scalar
    result = np.result_type(dtype, beside_array(np.empty(0, dtype), scalar))  # type: ignore[arg-type]
    return holder if result == dtype else holder.astype(result), result.type(scalar)


def register_holders(*holders: type) -> None:
    """Have types that hold an array follow its rules."""
    for rules in runtime.RULES, runtime.SIGNED_RULES, runtime.QUOTIENT_RULES:
        for holder, scalar in itertools.product(holders, (*_SCALARS, *_WIDE, np.ndarray)):
            rules[holder, scalar] = _beside_holder  # type: ignore[assignment]
            rules[scalar, holder] = lambda left, right: _beside_holder(right, left)[::-1]  # type: ignore[arg-type]
    runtime.WIDER.update(dict.fromkeys(holders, runtime.Operand))
    runtime.CAST.update(holders)


def register() -> None:
    rules: dict = runtime.RULES
    for scalar, number in itertools.product(_SCALARS, _WIDE):
        if np.result_type(scalar, number()) != np.result_type(scalar, _WIDE[number]):
            rules[scalar, number] = lambda left, right: (left, _widened(right))
            rules[number, scalar] = lambda left, right: (_widened(left), right)
    for array, scalar in itertools.product(_ARRAYS, (*_SCALARS, *_WIDE)):
        rules[array, scalar] = lambda left, right: (left, beside_array(left, right))
        rules[scalar, array] = lambda left, right: (beside_array(right, left), right)
    rules.update(dict.fromkeys(itertools.product(_ARRAYS, repeat=2), _of_arrays))
    runtime.SIGNED_RULES.update(rules)
    for pair in rules:
        if not set(pair).isdisjoint(_ARRAYS) and set(pair).isdisjoint([float, complex]):
            runtime.SIGNED_RULES[pair] = _preferring_signed(rules[pair])
    runtime.QUOTIENT_RULES.update(rules)
    for left, right in itertools.product([np.int8, np.uint8, np.int16, np.uint16], repeat=2):
        if np.can_cast(right, left):
            runtime.QUOTIENT_RULES[left, right] = _in_single
    runtime.WIDER[np.ndarray] = _widened_if_scalar  # type: ignore[assignment]
    wider = {scalar: np.result_type(scalar, np.int64).type for scalar in _SCALARS}
    runtime.WIDER.update({scalar: wide for scalar, wide in wider.items() if wide is not scalar})
    runtime.NUMPY.update(_SCALARS, _ARRAYS)
    runtime.CAST.update(runtime.NUMPY)
    comparisons.register([x for x in _SCALARS if issubclass(x, np.floating)], _ARRAYS)
    vectors.ARRAYS.update(_ARRAYS)
    for name in "Float32 Float64 Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32".split():  # noqa: SIM905
        np.sctypeDict[name] = np.sctypeDict[name.lower()]
