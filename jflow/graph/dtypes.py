"""Element types. There is one `DType` object for each, so `is` compares them."""

from __future__ import annotations

import builtins
import functools
import importlib
from typing import Any

import numpy as np

_REF_OFFSET = 100
_ROWS: dict[int, tuple[str, Any]] = {
    1: ("float32", np.float32),
    2: ("float64", np.float64),
    3: ("int32", np.int32),
    4: ("uint8", np.uint8),
    5: ("int16", np.int16),
    6: ("int8", np.int8),
    7: ("string", object),
    8: ("complex64", np.complex64),
    9: ("int64", np.int64),
    10: ("bool", np.bool_),
    11: ("qint8", np.int8),
    12: ("quint8", np.uint8),
    13: ("qint32", np.int32),
    14: ("bfloat16", None),
    15: ("qint16", np.int16),
    16: ("quint16", np.uint16),
    17: ("uint16", np.uint16),
    18: ("complex128", np.complex128),
    19: ("float16", np.float16),
    20: ("resource", object),
    21: ("variant", object),
    22: ("uint32", np.uint32),
    23: ("uint64", np.uint64),
}
_BY_ENUM: dict[int, DType] = {}


class DType:
    """The type of a tensor's elements. A `_ref` type marks the output of a reference variable."""

    name: str
    as_datatype_enum: int
    base_dtype: DType
    is_bool: builtins.bool
    is_complex: builtins.bool
    is_floating: builtins.bool
    is_integer: builtins.bool
    is_numpy_compatible: builtins.bool
    is_quantized: builtins.bool
    is_unsigned: builtins.bool
    _is_ref_dtype: builtins.bool

    def __new__(cls, type_enum: int) -> DType:
        type_enum = int(type_enum)
        if type_enum not in _BY_ENUM:
            if type_enum % _REF_OFFSET not in _ROWS or not 0 < type_enum < 2 * _REF_OFFSET:
                raise TypeError(f"{type_enum} is not the number of a TensorFlow dtype.")
            _BY_ENUM[type_enum] = super().__new__(cls)
            _BY_ENUM[type_enum]._describe(type_enum)
        return _BY_ENUM[type_enum]

    def _describe(self, type_enum: int) -> None:
        name = _ROWS[type_enum % _REF_OFFSET][0]
        self.as_datatype_enum = type_enum
        self._is_ref_dtype = type_enum > _REF_OFFSET
        self.name = name + "_ref" if self._is_ref_dtype else name
        self.base_dtype = DType(type_enum % _REF_OFFSET)
        self.is_bool = name == "bool"
        self.is_complex = name.startswith("complex")
        self.is_floating = "float" in name
        self.is_integer = name.startswith(("int", "uint"))
        self.is_numpy_compatible = name not in ("resource", "variant")
        self.is_quantized = name.startswith("q")
        self.is_unsigned = name.startswith(("uint", "quint"))

    @property
    def as_numpy_dtype(self) -> Any:
        # NumPy's bfloat16 can take longer to import than all the rest of jflow.
        kind = _ROWS[self.base_dtype.as_datatype_enum][1]
        return kind or importlib.import_module("ml_dtypes").bfloat16

    @functools.cached_property
    def _numpy(self) -> np.dtype:
        return np.dtype(self.as_numpy_dtype)

    @property
    def _as_ref(self) -> DType:
        return DType(self.base_dtype.as_datatype_enum + _REF_OFFSET)

    @property
    def real_dtype(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self.base_dtype, self)

    @property
    def size(self) -> int:
        return self._numpy.itemsize if self.is_numpy_compatible else 1

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of image intensities that this type holds."""
        return (0, self.max) if self.is_integer else (0, 1)

    def _range(self) -> Any:
        if self.is_floating:
            return finfo(self._numpy)
        if self.is_integer:
            return np.iinfo(self._numpy)
        raise TypeError(f"{self.name} has no smallest or largest value.")

    def is_compatible_with(self, other: Any) -> builtins.bool:
        other = as_dtype(other)
        return self is other or self is other.base_dtype

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType) or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __int__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"

    def __repr__(self) -> str:
        return f"tf.{self.name}"


float32, float64, int32, uint8, int16, int8, string, complex64, int64, bool = map(
    DType, range(1, 11)
)
qint8, quint8, qint32, bfloat16, qint16, quint16, uint16, complex128 = map(DType, range(11, 19))
float16, resource, variant, uint32, uint64 = map(DType, range(19, 24))
half, double = float16, float64

QUANTIZED_DTYPES = frozenset([qint8, quint8, qint16, quint16, qint32])

_BY_NAME = {dtype.name: dtype for base in [*_BY_ENUM.values()] for dtype in (base, base._as_ref)}
_BY_NAME |= {"half": float16, "float": float32, "double": float64}
_BY_NUMPY = {
    dtype._numpy: dtype
    for dtype in map(DType, _ROWS)
    if dtype.is_numpy_compatible and not dtype.is_quantized and dtype is not bfloat16
}
_BY_PYTHON = {float: float32, builtins.bool: bool, int: int64, str: string, bytes: string}


def as_dtype(type_value: Any) -> DType:
    """Find the dtype for a name, a NumPy or Python type, or a number from a protobuf."""
    found: DType | None = None
    if isinstance(type_value, DType):
        return type_value
    if isinstance(type_value, str):
        found = _BY_NAME.get(type_value)
    elif isinstance(type_value, int):
        return DType(type_value)
    elif isinstance(type_value, np.dtype) and type_value.type.__name__ == "bfloat16":
        return bfloat16
    elif isinstance(type_value, np.dtype):
        found = string if type_value.kind in "SU" else _BY_NUMPY.get(type_value.newbyteorder("="))
    elif isinstance(type_value, type):
        if type_value in _BY_PYTHON:
            return _BY_PYTHON[type_value]
        if type_value in (object, complex) or issubclass(type_value, np.generic):
            return as_dtype(np.dtype(type_value))
    if found is None:
        raise TypeError(f"Cannot convert value {type_value!r} to a TensorFlow DType.")
    return found


def finfo(dtype: np.dtype) -> Any:
    """Like `np.finfo`, for bfloat16 too."""
    return (np if dtype.kind in "fc" else importlib.import_module("ml_dtypes")).finfo(dtype)
