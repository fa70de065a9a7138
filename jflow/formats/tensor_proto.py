"""Arrays and shapes as TensorProto and TensorShapeProto messages."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.formats import protos, varint
from jflow.graph import dtypes, literals
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.eager import WithValue
from jflow.graph.shapes import show, to_shape

if TYPE_CHECKING:
    from google.protobuf.message import Message

# The repeated field that lists the values of each dtype, and the type of one listed number.
_FIELDS: dict[str, tuple[str, Any]] = {
    "float16": ("half_val", np.uint16),
    "bfloat16": ("half_val", np.uint16),
    "float32": ("float_val", np.float32),
    "float64": ("double_val", np.float64),
    "complex64": ("scomplex_val", np.float32),
    "complex128": ("dcomplex_val", np.float64),
    "int64": ("int64_val", np.int64),
    "uint32": ("uint32_val", np.uint32),
    "uint64": ("uint64_val", np.uint64),
    "bool": ("bool_val", np.bool_),
    "string": ("string_val", object),
}
_ALWAYS_LISTED = frozenset("float16 bfloat16 complex64 complex128 uint16 bool string".split())  # noqa: SIM905
_EXPANSION_LIMIT = 2**32


def shape_proto(shape: Any) -> Any:
    """Write None, or a sequence with None for each unknown size, as a TensorShapeProto."""
    if shape is None:
        return protos.TensorShapeProto(unknown_rank=True)
    return protos.TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in shape])


_known_shape = functools.lru_cache(256)(shape_proto)


def read_shape(proto: Any) -> Any:
    """The inverse of `shape_proto`."""
    if proto.unknown_rank:
        return None
    return tuple([None if (size := dim.size) < 0 else size for dim in proto.dim[:]])


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """Write a value as a TensorProto. If `shape` is larger, readers repeat the last element."""
    if allow_broadcast and verify_shape:
        raise ValueError("Only one of allow_broadcast and verify_shape can be set.")
    if isinstance(values, protos.TensorProto):
        return values
    dtype = None if dtype is None else as_dtype(dtype).base_dtype
    array = literals.to_array(
        np.asarray(values) if isinstance(values, WithValue) else values, dtype
    )
    dtype = dtype or as_dtype(array.dtype)
    sizes: Any = array.shape if shape is None else to_shape(shape)
    if None in sizes:
        raise TypeError(f"A TensorProto needs a fully known shape, not {show(sizes)}.")
    count = math.prod(sizes)
    if (verify_shape and array.shape != sizes) or (
        allow_broadcast and array.size != count and array.shape not in ((), (1,))
    ):
        raise TypeError(f"Expected a value of shape {show(sizes)}, got {show(array.shape)}.")
    if array.size > count and not allow_broadcast:
        raise ValueError(f"Too many elements provided: {array.size} for the shape {show(sizes)}.")
    return _filled(protos.TensorProto(), array, dtype, sizes)


def array_proto(array: np.ndarray, proto: Message | None = None) -> Message:
    """Write a tensor's value, which needs no conversion, perhaps into an empty TensorProto."""
    proto = protos.TensorProto() if proto is None else proto
    return _filled(proto, array, as_dtype(array.dtype), array.shape)


def _filled(proto: Message, array: np.ndarray, dtype: DType, sizes: tuple[int, ...]) -> Message:
    proto.dtype = dtype.as_datatype_enum
    proto.tensor_shape.CopyFrom(_known_shape(tuple(sizes)))
    if array.size == math.prod(sizes) > 1 and dtype.name not in _ALWAYS_LISTED:
        if array.nbytes > protos.MAX_MESSAGE_BYTES:
            raise ValueError("A TensorProto holds under 2 GB. Feed this value or use a variable.")
        proto.tensor_content = array.tobytes()
    else:
        list_values(proto, array, dtype)
    return proto


def _field(dtype: DType) -> tuple[str, Any]:
    if not dtype.is_numpy_compatible:
        raise TypeError(f"A {dtype.name} tensor has no NumPy value.")
    return _FIELDS.get(dtype.name, ("int_val", dtype._numpy))


def list_values(proto: Any, array: np.ndarray, dtype: DType) -> None:
    """Append the elements of `array` to the repeated field that holds its dtype."""
    name, listed_as = _field(dtype)
    getattr(proto, name).extend(array.ravel().view(listed_as).tolist())


def listed_values(proto: Any, dtype: DType) -> np.ndarray:
    """Read the repeated field that holds `dtype`, as a vector."""
    name, listed_as = _field(dtype)
    field = getattr(proto, name)[:]  # NumPy reads a list many times faster.
    if name in ("int_val", "half_val"):  # Both are int32, whose high bits are dropped.
        return np.array(field, np.int32).astype(listed_as).view(dtype._numpy)
    return np.array(field, listed_as).view(dtype._numpy)


def view(tensor: Any) -> np.ndarray:
    """Like `make_ndarray`, but perhaps read-only: one repeated value then takes no memory."""
    dtype, shape = as_dtype(tensor.dtype).base_dtype, read_shape(tensor.tensor_shape)
    if shape is None or None in shape:
        raise ValueError(f"A TensorProto needs a fully known shape, not {show(shape)}.")
    count, content = math.prod(shape), tensor.tensor_content
    if content and dtype is dtypes.string:
        lengths, position = varint.decode(content, 0, count)
        values = np.array(varint.split(content, position, lengths), object)
    else:
        values = np.frombuffer(content, dtype._numpy) if content else listed_values(tensor, dtype)
    if values.size == count:
        return values.reshape(shape)
    if content or values.size > max(count, 1):
        raise ValueError(f"A TensorProto of shape {show(shape)} cannot hold {values.size} values.")
    if values.size > 1:
        _check_expansion(shape, values.itemsize)
        return np.pad(values, (0, count - values.size), "edge").reshape(shape)
    fill = values[0] if values.size else b"" if dtype is dtypes.string else 0
    return np.broadcast_to(np.array(fill, dtype._numpy), shape)


def make_ndarray(tensor: Any) -> np.ndarray:
    """Read a TensorProto.

    >>> tf.make_ndarray(tf.make_tensor_proto([1, 2], shape=[2, 2])).tolist()
    [[1, 2], [2, 2]]
    """
    array = view(tensor)
    if 0 in array.strides:
        _check_expansion(array.shape, array.itemsize)
    return array if array.flags.writeable else array.copy()


def _check_expansion(shape: tuple[int, ...], itemsize: int) -> None:
    if math.prod(shape) * itemsize > _EXPANSION_LIMIT:
        raise ValueError(
            f"A TensorProto repeats a value to fill the shape {show(shape)}, which would take more "
            f"than the limit of {_EXPANSION_LIMIT >> 30} GiB. The message may be damaged."
        )
