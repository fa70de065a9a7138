"""The names that NumPy has removed since the days of TensorFlow 1.

`cli/startup/sitecustomize.py` loads this file on its own, so it must not import jflow.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import math
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

SWITCH = "JFLOW_NUMPY_ALIASES"


def _asfarray(a: Any, dtype: Any = np.float64) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def _in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> np.ndarray:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


_parse_text = np.fromstring


def _fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
    if sep:
        return _parse_text(string, dtype, count, sep=sep)
    return np.frombuffer(
        string.encode() if isinstance(string, str) else string, dtype, count
    ).copy()


def _restore_tostring(kind: type) -> None:
    # A built-in type refuses setattr, but the dictionary behind its read-only view can be reached.
    (members,) = gc.get_referents(vars(kind))
    members["tostring"] = lambda self, order="C": self.tobytes(order)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _saving_ragged_lists(save: Callable[..., None]) -> Callable[..., None]:
    """Store a list of arrays of several shapes, such as a model's weights, as objects."""

    def storable(value: object) -> object:
        try:
            return np.asanyarray(value) if isinstance(value, list | tuple) else value
        except ValueError:
            return np.array(value, object)

    @functools.wraps(save)
    def lenient(*args: object, **kwargs: object) -> None:
        save(*map(storable, args), **{name: storable(value) for name, value in kwargs.items()})

    return lenient


_REMOVED = {
    **{"float": float, "int": int, "complex": complex, "object": object},
    **{"str": str, "unicode": str, "float_": np.float64, "complex_": np.complex128},
    **{"string_": np.bytes_, "unicode_": np.str_, "bool8": np.bool_, "int0": np.intp},
    **{"Inf": np.inf, "Infinity": np.inf, "infty": np.inf, "PINF": np.inf, "NINF": -np.inf},
    **{"NaN": np.nan, "NAN": np.nan, "math": math, "warnings": warnings},
    **{"product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any},
    **{"round_": np.round, "row_stack": np.vstack, "trapz": np.trapezoid, "mat": np.asmatrix},
    "VisibleDeprecationWarning": np.exceptions.VisibleDeprecationWarning,
    "ComplexWarning": np.exceptions.ComplexWarning,
    "RankWarning": np.exceptions.RankWarning,
    "asscalar": lambda a: a.item(),
    "asfarray": _asfarray,
    "in1d": _in1d,
}


def restore() -> None:
    """Give NumPy back each name that it lacks, unless JFLOW_NUMPY_ALIASES is 0."""
    if os.environ.get(SWITCH) != "0":
        for name, value in _REMOVED.items():
            vars(np).setdefault(name, value)
        for name in ("save", "savez", "savez_compressed"):
            if type(vars(np)[name]) is type(np.sum):  # It is still NumPy's own.
                vars(np)[name] = _saving_ragged_lists(vars(np)[name])
        # One release removed both these ways between arrays and bytes.
        if not hasattr(np.ndarray, "tostring"):
            vars(np)["fromstring"] = _fromstring
            _restore_tostring(np.ndarray)
            _restore_tostring(np.generic)
