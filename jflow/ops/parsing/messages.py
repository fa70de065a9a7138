"""`decode_proto` and `encode_proto`: the fields of any protobuf message as tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import strings
from jflow.platform import file_io

if TYPE_CHECKING:
    from jflow.formats.proto_fields import Field

no_gradient("DecodeProtoV2", "EncodeProto")


def decode_proto(
    bytes: TensorLike,
    message_type: str,
    field_names: Sequence[str],
    output_types: Sequence[DType],
    descriptor_source: str = "local://",
    message_format: str = "binary",
    sanitize: bool = False,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """Give how many values each field has in each message, and those values, padded."""
    return raw.DecodeProtoV2(
        bytes,
        message_type=message_type,
        field_names=field_names,
        output_types=output_types,
        descriptor_source=descriptor_source,
        message_format=message_format,
        sanitize=sanitize,
        name=name,
    )


def encode_proto(
    sizes: TensorLike,
    values: Sequence[TensorLike],
    field_names: Sequence[str],
    message_type: str,
    descriptor_source: str = "local://",
    name: str | None = None,
) -> Tensor:
    """Serialize messages from the sizes and values that `decode_proto` would give for them."""
    where = {"message_type": message_type, "descriptor_source": descriptor_source}
    return raw.EncodeProto(sizes, values, field_names=field_names, name=name, **where)


def _fields(op: Operation, dtypes: Sequence[DType]) -> list[Field]:
    attrs = op._attrs
    source = attrs["descriptor_source"]
    if source in ("", "local://"):
        descriptors = None
    elif source.startswith("bytes://"):
        descriptors = source.removeprefix("bytes://").encode(errors="surrogateescape")
    else:
        descriptors = file_io.read_file_to_string(source, True)
    fields = _find_fields(attrs["message_type"], descriptors, tuple(attrs["field_names"]))
    if len(fields) != len(dtypes):
        raise errors.invalid(f"has {len(fields)} field names but {len(dtypes)} dtypes.")
    for name, field, dtype in zip(attrs["field_names"], fields, dtypes):
        if dtype.name not in field.dtypes:
            raise errors.invalid(f"needs {' or '.join(field.dtypes)} for {name}, not {dtype.name}.")
    return fields


@functools.lru_cache(maxsize=64)
def _find_fields(
    message_type: str, descriptors: bytes | None, names: tuple[str, ...]
) -> list[Field]:
    from google.protobuf.message import DecodeError

    from jflow.formats import proto_fields

    try:
        message = proto_fields.find_message(message_type, descriptors)
        return [proto_fields.Field.named(message, name) for name in names]
    except (KeyError, TypeError, DecodeError) as error:
        raise errors.invalid(
            f"cannot find the fields {list(names)} of {message_type}: {error}.\nImport its _pb2 "
            "module, or name a FileDescriptorSet as descriptor_source."
        ) from None


def _decoded_shapes(messages: Operand, *, output_types: Sequence[DType]) -> list[Shape]:
    widths = len(output_types), *[None] * len(output_types)
    return [None if messages.shape is None else (*messages.shape, width) for width in widths]


@kernel("DecodeProtoV2", shape=_decoded_shapes, host=True)
def _decode(cx: Context, messages: Array, *, op: Operation) -> list[Array]:
    from google.protobuf import message, text_format

    from jflow.formats.proto_fields import from_text

    dtypes, form, flat = op._attrs["output_types"], op._attrs["message_format"], messages.ravel()
    cx.require(form in ("binary", "text"), f"needs the format 'binary' or 'text', not {form!r}.")
    fields = _fields(op, dtypes)
    try:
        if form == "text" and fields:
            flat = [from_text(fields[0].descriptor.containing_type, text) for text in flat]
        columns = [list(map(field.read, flat)) for field in fields]
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
        problem = f"was given something that is no {op._attrs['message_type']}: {error}"
        raise errors.DataLossError(None, None, problem) from None
    sizes = np.array([list(map(len, rows)) for rows in columns], np.int32).T
    results = [sizes.reshape(*messages.shape, len(fields))]
    for field, dtype, rows in zip(fields, dtypes, columns):
        width = max([1, *map(len, rows)])
        padded = [[*row, *[field.default] * (width - len(row))] for row in rows]
        results.append(np.array(padded, dtype._numpy).reshape(*messages.shape, width))
    return results


def _encoded_shape(sizes: Operand, values: list[Operand]) -> Shape:
    shapes = [shape_rules.with_rank_at_least(operand, 1) for operand in (sizes, *values)]
    if shapes[0]:
        shape_rules.merge_sizes(shapes[0][-1], len(values), what="numbers of fields")
    return shape_rules.merge_all(shape and shape[:-1] for shape in shapes)


@kernel("EncodeProto", shape=_encoded_shape, host=True)
def _encode(cx: Context, sizes: Array, values: list[Array], *, op: Operation) -> Array:
    fields = _fields(op, op._attrs["Tinput_types"])
    widths = [column.shape[-1] for column in values]
    cx.require(
        (sizes >= 0) & (sizes <= widths), f"has a size beyond its values, which hold {widths}."
    )

    def message(at: tuple[int, ...]) -> bytes:
        parts = zip(fields, values, sizes[at])
        return b"".join(field.write(column[at][:size].tolist()) for field, column, size in parts)

    return strings(list(map(message, np.ndindex(sizes.shape[:-1]))), sizes.shape[:-1])
