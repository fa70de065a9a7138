"""Tensors from raw bytes, compressed strings and TensorProtos."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from jflow.formats import protos, tensor_proto
from jflow.graph import errors, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import each, strings

_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}

no_gradient("DecodeRaw", "DecodePaddedRaw", "ParseTensor", "SerializeTensor")


def decode_raw(
    input_bytes: TensorLike = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: TensorLike = None,
) -> Tensor:
    """Read the bytes of equally long strings as numbers of `out_type`, on a new last axis."""
    if out_type is None:
        raise ValueError("decode_raw needs out_type, the dtype that the bytes were written in.")
    data = renamed("input_bytes", input_bytes, "bytes", bytes)
    return raw.DecodeRaw(data, out_type=out_type, little_endian=little_endian, name=name)


def _raw_shape(data: Operand, length: Operand | None = None, *, out_type: DType) -> Shape:
    count = None if length is None or length.value is None else int(length.value) // out_type.size
    return None if data.shape is None else (*data.shape, count)


@kernel("DecodeRaw", shape=_raw_shape)
def _decode_raw(cx: Context, data: Array, *, out_type: DType, little_endian: bool) -> Array:
    items = data.ravel().tolist()
    size = len(items[0]) if items else 0
    if len(items) > 1 and len(sizes := set(map(len, items))) > 1:
        raise errors.invalid(
            f"needs strings of one length, but got from {min(sizes)} to {max(sizes)} bytes.\n"
            "Decode each record before batching."
        )
    return _as_numbers(b"".join(items), data.shape, size, out_type, little_endian)


@kernel("DecodePaddedRaw", shape=_raw_shape)
def _decode_padded_raw(
    cx: Context, data: Array, length: Array, *, out_type: DType, little_endian: bool
) -> Array:
    cx.require(length > 0, f"needs a positive fixed_length, not {length}.")
    padded = data.astype(f"S{length}", order="C").tobytes()
    return _as_numbers(padded, data.shape, int(length), out_type, little_endian)


def _as_numbers(
    data: bytes, shape: tuple[int, ...], size: int, dtype: DType, little_endian: bool
) -> np.ndarray:
    """Read strings of `size` bytes each, which have been joined."""
    width = dtype._numpy.itemsize
    if size % width:
        raise errors.invalid(
            f"cannot read {size} bytes as {dtype.name}, which takes {width} each.\n"
            "Give as out_type the dtype that the bytes were written in."
        )
    values = np.frombuffer(data, dtype._numpy).reshape(*shape, size // width)
    return values if little_endian else values.byteswap()


def decode_compressed(
    bytes: TensorLike, compression_type: str = "", name: str | None = None
) -> Tensor:
    """Decompress each string as "ZLIB" or "GZIP"; the default leaves it as it is."""
    return raw.DecodeCompressed(bytes, compression_type=compression_type, name=name)


@kernel("DecodeCompressed", shape=shape_rules.unchanged)
def _decode_compressed(cx: Context, data: Array, *, compression_type: str) -> Array:
    if not compression_type:
        return data
    cx.require(compression_type in _WINDOW_BITS, "needs compression_type 'ZLIB', 'GZIP' or ''.")
    try:
        return each(lambda item: zlib.decompress(item, _WINDOW_BITS[compression_type]), data)
    except zlib.error as error:
        message = f"cannot read its input as {compression_type}: {error}. Check compression_type."
        raise errors.DataLossError(None, None, message) from None


def serialize_tensor(tensor: TensorLike, name: str | None = None) -> Tensor:
    """Give one string that holds the dtype, shape and values, as a TensorProto."""
    return raw.SerializeTensor(tensor, name=name)


@kernel("SerializeTensor", shape=shape_rules.scalar)
def _serialize_tensor(cx: Context, x: Array, *, T: DType) -> Array:
    shape = tensor_proto.shape_proto(x.shape)
    proto = protos.TensorProto(dtype=T.as_datatype_enum, tensor_shape=shape)
    if x.dtype == object:
        proto.string_val.extend(x.flat)
    else:
        proto.tensor_content = x.tobytes()
    return strings([proto.SerializeToString()], ())


def parse_tensor(serialized: TensorLike, out_type: Any, name: str | None = None) -> Tensor:
    """Read back a string from `serialize_tensor`, whose dtype must be `out_type`."""
    return raw.ParseTensor(serialized, out_type=out_type, name=name)


@kernel("ParseTensor")
def _parse_tensor(cx: Context, serialized: Array, *, out_type: DType) -> Array:
    cx.require(serialized.ndim == 0, "needs one string, not a batch. Parse before batching.")
    try:
        proto = protos.TensorProto.FromString(serialized.item())
        found = as_dtype(proto.dtype)
        if found.name == "variant" and proto.string_val:  # The bytes of an iterator's position.
            proto.dtype = as_dtype("string").as_datatype_enum
        value = tensor_proto.make_ndarray(proto)
    except (protos.DecodeError, TypeError, ValueError) as error:
        raise errors.invalid(f"needs a string from tf.io.serialize_tensor. {error}") from None
    cx.require(found is out_type, f"found {found.name}, but out_type is {out_type.name}.")
    return value
