"""NumPy 1.18."""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterable
from typing import IO, SupportsInt

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jflow_2019 import promotion, runtime, table
from jflow_2019.libraries import array_files

NINF = -np.inf
sctypes = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
    "complex": [np.complex64, np.complex128, np.clongdouble],
    "others": [bool, object, bytes, str, np.void],
}


class _Casts:
    def __getitem__(self, dtype: DTypeLike) -> Callable[[ArrayLike], np.ndarray]:
        return lambda x: np.asarray(x).astype(dtype)


cast = _Casts()
msort = functools.partial(np.sort, axis=0)


def asscalar(a: np.ndarray) -> object:
    return a.item()


def asfarray(a: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def in1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> np.ndarray:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def _converting(convert: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Have rows of unequal length become objects, and integers wrap to fit a narrow dtype."""

    @functools.wraps(convert)
    def old(*arguments: object, **options: object) -> np.ndarray:
        if options and not options.get("copy", True):
            options["copy"] = None
        try:
            return convert(*arguments, **options)
        except ValueError as error:
            dtype = arguments[1] if arguments[1:] else options.pop("dtype", None)
            if dtype is not None or not arguments or "inhomogeneous" not in str(error):
                raise
            return convert(arguments[0], object, **options)
        except OverflowError:
            dtype = arguments[1] if arguments[1:] else options.pop("dtype", None)
            if not arguments or (wide := np.asarray(arguments[0])).dtype.kind != "i":
                raise
            return convert(wide, dtype, **options)

    return old


array, asarray = _converting(np.array), _converting(np.asarray)
asanyarray = _converting(np.asanyarray)


def shape(a: ArrayLike) -> tuple[int, ...]:
    return asarray(a).shape if isinstance(a, list | tuple) else np.shape(a)


def _ragged(function: Callable[..., object], arrays: int = 1) -> Callable[..., object]:
    """Let the first few arguments have rows of unequal length."""

    @functools.wraps(function)
    def old(*arguments: object, **options: object) -> object:
        try:
            return function(*arguments, **options)
        except ValueError as error:
            if "inhomogeneous" not in str(error):
                raise
        return function(*map(asanyarray, arguments[:arrays]), *arguments[arrays:], **options)

    return old


append = _ragged(np.append, 2)
transpose, reshape = _ragged(np.transpose), _ragged(np.reshape)
squeeze, expand_dims, copy = _ragged(np.squeeze), _ragged(np.expand_dims), _ragged(np.copy)
array_split, size = _ragged(np.array_split), _ragged(np.size)
mean, sum, average = _ragged(np.mean), _ragged(np.sum), _ragged(np.average)
choice, permutation = _ragged(np.random.choice), _ragged(np.random.permutation)


def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None) -> np.ndarray:
    """Take an array of indices that are floats, and ignore those that are out of range."""
    array = asanyarray(arr)
    if not isinstance(obj, slice) and np.ndim(obj) and (places := np.asarray(obj)).dtype != bool:
        obj = places.astype(np.intp)
        obj = obj[obj < np.size(array, axis)]
    return np.delete(array, obj, axis)  # type: ignore[arg-type]


def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: int | None = None
) -> np.ndarray:
    """Take an array of indices that are floats."""
    if not isinstance(obj, slice) and np.ndim(obj) and np.asarray(obj).dtype.kind == "f":
        obj = np.asarray(obj).astype(np.intp)
    return np.insert(asanyarray(arr), obj, values, axis)  # type: ignore[arg-type]


def _joining(join: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Take any iterable, where NumPy now wants a sequence, and parts with unequal rows."""

    @functools.wraps(join)
    def old(*arguments: object, **options: object) -> np.ndarray:
        if not arguments or not isinstance(parts := arguments[0], Iterable):
            return join(*arguments, **options)
        parts = parts if hasattr(parts, "__getitem__") else list(parts)
        try:
            return join(parts, *arguments[1:], **options)
        except ValueError as error:
            if "inhomogeneous" not in str(error):
                raise
        return join(list(map(asanyarray, parts)), *arguments[1:], **options)

    return old


stack, hstack, vstack = _joining(np.stack), _joining(np.hstack), _joining(np.vstack)
concatenate = _joining(np.concatenate)


def set_printoptions(*arguments: object, **options: object) -> None:
    """Take a threshold of NaN for none."""
    if str(options.get("threshold")) == "nan":
        options["threshold"] = sys.maxsize
    np.set_printoptions(*arguments, **options)  # type: ignore[arg-type]


def _promoting(function: Callable[..., object], rules: runtime.Rules) -> Callable[..., object]:
    function = _ragged(function, 2)

    def old(*arguments: object, **options: object) -> object:
        if len(arguments) > 1:
            arguments = *runtime.operands(arguments[0], arguments[1], rules), *arguments[2:]
        return function(*arguments, **options)

    return old


globals().update(
    (name, _promoting(getattr(np, name), rules))
    for names, rules in [(table.UFUNCS, runtime.RULES), (table.SIGNED_UFUNCS, runtime.SIGNED_RULES)]
    for name in names.split()
)


def clip(*arguments: object, **options: object) -> object:
    keys = options.keys() & {"a", "a_min", "a_max", "min", "max"}
    given = len(arguments[:3])
    cast = promotion.together(*arguments[:3], *(options[key] for key in keys))
    options.update(zip(keys, cast[given:]))
    # The method could leave out a bound.
    missing = [None] * (given == 2 and not keys)
    return np.clip(*cast[:given], *missing, *arguments[3:], **options)  # type: ignore[call-overload]


def nonzero(a: ArrayLike) -> tuple[np.ndarray, ...]:
    """Take a scalar for a vector of one."""
    return np.nonzero(a if np.ndim(a) else np.atleast_1d(a))  # type: ignore[arg-type]


def where(condition: ArrayLike, *choices: object) -> object:
    if not choices:
        return nonzero(np.asarray(condition))
    return np.where(condition, *promotion.together(*choices))  # type: ignore[call-overload]


def result_type(*arrays_and_dtypes: object) -> np.dtype:
    return np.result_type(*promotion.together(*arrays_and_dtypes))  # type: ignore[arg-type]


def unravel_index(*arguments: object, **options: object) -> object:
    if "dims" in options:
        options["shape"] = options.pop("dims")
    return np.unravel_index(*arguments, **options)  # type: ignore[call-overload]


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> bool:
    """Take Python's `float`, `int` and `complex` for every width of their kind."""
    kinds = (float, np.floating), (int, np.signedinteger), (complex, np.complexfloating)
    return np.issubdtype(arg1, next((kind for own, kind in kinds if arg2 is own), arg2))


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: bool,
) -> object:
    """Give the inverse as a vector, whatever the shape of the array."""
    array = asanyarray(ar)
    array = array.ravel() if axis is None and return_inverse else array
    return np.unique(array, return_index, return_inverse, return_counts, axis, **options)  # type: ignore[call-overload]


def solve(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Take a batch of vectors for a batch of matrices."""
    if np.ndim(b) == np.ndim(a) - 1 > 1:
        return np.linalg.solve(a, np.expand_dims(b, -1))[..., 0]  # type: ignore[arg-type]
    return np.linalg.solve(a, b)  # type: ignore[arg-type]


def loadtxt(
    fname: object,
    dtype: DTypeLike = float,
    comments: str | None = "#",
    delimiter: str | None = None,
    converters: object = None,
    skiprows: int = 0,
    *arguments: object,
    **options: object,
) -> np.ndarray:
    """Take any delimiter, and numbers with a point for integers of up to 32 bits."""
    wanted = np.dtype(dtype)
    is_narrow = wanted.kind in "iu" and wanted.itemsize <= 4
    options |= dict(zip(("usecols", "unpack", "ndmin", "encoding", "max_rows"), arguments))
    options |= {"comments": comments, "delimiter": delimiter, "converters": converters}
    read = functools.partial(np.loadtxt, skiprows=skiprows)
    if delimiter and (len(delimiter) > 1 or delimiter == "\n"):
        read = functools.partial(np.genfromtxt, skip_header=skiprows, loose=False)
    found = read(fname, float if is_narrow else dtype, **options)  # type: ignore[call-overload]
    return found.astype(wanted) if is_narrow else found


def _giving_floats(function: Callable[..., object]) -> Callable[..., object]:
    def old(x: object, *arguments: object, **options: object) -> object:
        result = function(x, *arguments, **options)
        is_whole = getattr(getattr(result, "dtype", None), "kind", "f") in "biu"
        return result.astype(np.result_type(result, np.float16)) if is_whole else result  # type: ignore[attr-defined,arg-type]

    return old


floor, ceil, trunc, fix = map(_giving_floats, (np.floor, np.ceil, np.trunc, np.trunc))


def _wrapping(function: Callable[..., object], place: int) -> Callable[..., object]:
    """Have the argument at `place` wrap to fit a narrow dtype."""

    def old(*arguments: object, **options: object) -> object:
        try:
            return function(*arguments, **options)
        except OverflowError:
            given = list(arguments)
            holder, key = (given, place) if given[place:] else (options, "fill_value")
            if (wide := np.asarray(holder[key])).dtype.kind not in "iuf":  # type: ignore[index]
                raise
        holder[key] = wide  # type: ignore[index]
        return function(*given, **options)

    return old


full, full_like = _wrapping(np.full, 1), _wrapping(np.full_like, 1)
int8, int16, int32, uint8, uint16, uint32, uint64 = (
    _wrapping(np.dtype(code).type, 0) for code in ("i1", "i2", "i4", "u1", "u2", "u4", "u8")
)


def linspace(
    start: ArrayLike, stop: ArrayLike, num: SupportsInt = 50, *arguments: object, **options: object
) -> object:
    # Multiplying by a Python float widened float32 bounds.
    bounds = (x if np.ndim(x) else np.asarray(x)[()] * np.float64(1) for x in (start, stop))
    dtype = options.pop("dtype", None)
    found = np.linspace(*bounds, int(num), *arguments, **options)  # type: ignore[call-overload]
    # Integers were rounded toward zero.
    return (
        (found[0].astype(dtype), found[1])
        if type(found) is tuple
        else found.astype(dtype or found.dtype)
    )


_parse_text = np.fromstring


def fromstring(
    string: str | bytes, dtype: DTypeLike = float, count: int = -1, sep: str = ""
) -> np.ndarray:
    if sep:
        return _parse_text(string, dtype, count, sep=sep)
    data = string.encode(errors="surrogateescape") if isinstance(string, str) else string
    return np.frombuffer(data, dtype, count).copy()


load = array_files.load


def save(
    file: str | os.PathLike[str] | IO[bytes], arr: object, *more: bool, **options: bool
) -> None:
    options.pop("fix_imports", None)
    np.save(file, asanyarray(arr), *more[:1], **options)


def _saving(write: Callable[..., None]) -> Callable[..., None]:
    def old(file: object, *arrays: object, **named: object) -> None:
        write(file, *map(asanyarray, arrays), **{key: asanyarray(x) for key, x in named.items()})

    return old


savez, savez_compressed = map(_saving, (np.savez, np.savez_compressed))


def itemset(self: np.ndarray, *arguments: object) -> None:
    *index, value = arguments
    if len(index) > 1 or (index and isinstance(index[0], tuple)):
        self[tuple(index) if len(index) > 1 else index[0]] = value  # type: ignore[call-overload]
    else:
        self.flat[index[0] if index else 0] = value  # type: ignore[index]


def ptp(self: np.ndarray, *arguments: object, **options: object) -> object:
    return np.ptp(self, *arguments, **options)  # type: ignore[call-overload]


def newbyteorder(self: np.ndarray, new_order: str = "S") -> np.ndarray:
    return self.view(self.dtype.newbyteorder(new_order))  # type: ignore[arg-type]


def restore_in_compiled_code() -> None:
    """Put back the two ways between arrays and bytes, for code that can no longer be rewritten."""
    if not hasattr(np.ndarray, "tostring"):
        vars(np)["fromstring"] = fromstring
        for kind in (np.ndarray, np.generic):
            # A built-in type refuses setattr, but the dictionary behind its view can be reached.
            (members,) = gc.get_referents(vars(kind))
            members["tostring"] = members["tobytes"]
            ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _giving_a_list(function: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(function)
    def old(*arguments: object, **options: object) -> object:
        result = function(*arguments, **options)
        return list(result) if isinstance(result, tuple) else result

    return old


meshgrid, gradient = _giving_a_list(np.meshgrid), _giving_a_list(np.gradient)
broadcast_arrays = _giving_a_list(np.broadcast_arrays)
