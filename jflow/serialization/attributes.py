"""Attributes as AttrValue messages, and signatures as OpDef messages."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.formats import protos, tensor_proto
from jflow.graph import errors, raw, signatures
from jflow.graph.dtypes import DType, as_dtype

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_FIELDS |= {kind: kind for kind in ("type", "shape", "tensor", "func")}
_KINDS = {field: kind for kind, field in _FIELDS.items()}
_KINDS_BY_CLASS = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "string",
    bytes: "string",
    DType: "type",
    np.ndarray: "tensor",
}

# Equal values of these have equal bytes, unlike the two zeros of a float.
_PLAIN_KINDS = frozenset(
    form.format(kind)
    for kind in ("string", "int", "bool", "type", "shape")
    for form in ("{}", "list({})")
)
_MOST_CACHED_BYTES = 256

FUNCTION_PARTS = ("parameters", "results", "effects", "captured")
"""A dataset's function is stored among the graph's nodes, and its attribute names these tensors."""


def _tensor(array: np.ndarray) -> Any:
    if array.size > 1 and not any(array.strides):
        return tensor_proto.make_tensor_proto(array.reshape(-1)[:1], shape=array.shape)
    return tensor_proto.make_tensor_proto(array)


def _function(value: Any) -> Any:
    if isinstance(value, protos.NameAttrList):
        return value
    proto = protos.NameAttrList(name=str(getattr(value, "name", type(value).__name__)))
    for part in FUNCTION_PARTS if hasattr(value, "results") else ():
        write(proto.attr[f"_{part}"], "list(string)", [t.name for t in getattr(value, part)])
    return proto


_WRITERS: dict[str, Any] = {
    "string": lambda v: v if isinstance(v, bytes) else v.encode("utf-8", "surrogateescape"),
    "int": int,
    "float": float,
    "bool": bool,
    "type": lambda dtype: dtype.as_datatype_enum,
    "shape": tensor_proto.shape_proto,
    "tensor": _tensor,
    "func": _function,
}
_READERS: dict[str, Any] = _WRITERS | {
    "string": lambda data: data.decode("utf-8", "surrogateescape"),
    "type": lambda number: as_dtype(number).base_dtype,
    "shape": tensor_proto.read_shape,
    "tensor": tensor_proto.view,
}


def kind_of(value: Any) -> str:
    """Tell the kind of an attribute that no signature declares."""
    if isinstance(value, tuple | list):
        return f"list({kind_of(value[0]) if value else 'int'})"
    if known := _KINDS_BY_CLASS.get(type(value)):
        return known
    return next((kind for cls, kind in _KINDS_BY_CLASS.items() if isinstance(value, cls)), "func")


def write(proto: Any, kind: str, value: Any) -> None:
    """Fill in an empty AttrValue."""
    if kind.startswith("list("):
        proto.list.SetInParent()
        getattr(proto.list, _FIELDS[kind[5:-1]]).extend(map(_WRITERS[kind[5:-1]], value))
    elif isinstance(value, protos.AttrValue):
        proto.CopyFrom(value)
    elif kind == "tensor" and any(value.strides) and not value.dtype.hasobject:
        tensor_proto.array_proto(value, proto.tensor)  # Without a copy of the message.
    elif kind in ("shape", "tensor", "func"):
        getattr(proto, kind).CopyFrom(_WRITERS[kind](value))
    else:
        setattr(proto, _FIELDS[kind], _WRITERS[kind](value))


def is_large(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.nbytes > _MOST_CACHED_BYTES


def serialized(name: str, kind: str, value: object) -> bytes:
    """Give a NodeDef that has only this attribute. Most are the same in many nodes."""
    if kind in _PLAIN_KINDS:
        try:
            return _serialized_plain(name, kind, value)
        except TypeError:  # It is a list or a message, which cannot be hashed.
            pass
    elif isinstance(value, np.ndarray) and not (value.dtype.hasobject or is_large(value)):
        is_repeated = value.size > 1 and not any(value.strides)
        return _serialized_array(name, value.dtype, value.shape, value.tobytes(), is_repeated)
    return _serialized(name, kind, value)


def _serialized(name: str, kind: str, value: object) -> bytes:
    node = protos.NodeDef()
    write(node.attr[name], kind, value)
    return node.SerializeToString()


_serialized_plain = functools.lru_cache(1 << 14)(_serialized)


@functools.lru_cache(4096)
def _serialized_array(
    name: str, dtype: np.dtype, shape: tuple[int, ...], content: bytes, is_repeated: bool
) -> bytes:
    array = np.frombuffer(content, dtype)
    value = np.broadcast_to(array[0], shape) if is_repeated else array.reshape(shape)
    return _serialized(name, "tensor", value)


def read(proto: Any, kind: str) -> Any:
    """Give an AttrValue in the form that operations keep, or raise ValueError."""
    if kind in _PLAIN_KINDS:
        return _read_serialized(proto.SerializeToString(), kind)
    return _read(proto, kind)


@functools.lru_cache(1 << 14)
def _read_serialized(content: bytes, kind: str) -> object:
    return _read(protos.AttrValue.FromString(content), kind)


def _read(proto: Any, kind: str) -> Any:
    is_list = kind.startswith("list(")
    found = proto.WhichOneof("value")
    if is_list and found in ("list", None):
        return tuple(map(_READERS[kind[5:-1]], getattr(proto.list, _FIELDS[kind[5:-1]])))
    if is_list or found != _FIELDS[kind]:
        raise ValueError(f"It must be of type {kind}, not {_KINDS.get(found, found)}.")
    return _READERS[kind](getattr(proto, found))


def read_undeclared(proto: Any) -> Any:
    """Read an attribute without a signature. One that `kind_of` would misjudge stays a message."""
    found = proto.WhichOneof("value")
    if found == "list":
        fields = [field.name for field, _ in proto.list.ListFields()] or ["i"]
        return proto if fields[0] == "shape" else read(proto, f"list({_KINDS[fields[0]]})")
    return proto if found in ("shape", "placeholder", None) else read(proto, _KINDS[found])


def op_def(op_type: str) -> Any:
    declared = signatures.signature(op_type)
    proto = protos.OpDef(name=op_type, is_stateful=declared.stateful)
    for listed, own in ((proto.input_arg, declared.inputs), (proto.output_arg, declared.outputs)):
        for argument in own:
            listed.add(
                name=argument.name,
                type=None if argument.dtype is None else argument.dtype.as_datatype_enum,
                type_attr=argument.type_attr,
                number_attr=argument.count_attr,
                type_list_attr=argument.types_attr,
                is_ref=argument.is_ref,
            )
    for attribute in declared.attributes.values():
        entry = proto.attr.add(name=attribute.name, type=attribute.kind)
        if attribute.default is not signatures.REQUIRED:
            write(entry.default_value, attribute.kind, attribute.default)
        if attribute.allowed is not None:
            write(entry.allowed_values, kind_of(attribute.allowed), attribute.allowed)
        if attribute.minimum is not None:
            entry.has_minimum, entry.minimum = True, attribute.minimum
    return proto


def read_attribute(op: Any, name: str, proto: Any) -> Any:
    declared = op._signature.attributes.get(name)
    return read(proto, declared.kind) if declared else read_undeclared(proto)


def create_op(op_type: str, inputs: list[Any], attrs: Any, name: str | None) -> Any:
    if not signatures.exists(op_type):
        raise errors.NotFoundError(None, None, f"Op type not registered '{op_type}'.")
    signature = signatures.signature(op_type)
    declared = {key: attribute.kind for key, attribute in signature.attributes.items()}
    values = {key: read(attrs[key], declared[key]) for key in attrs if key in declared}
    grouped = [inputs[span] for span in signatures.spans(signature.inputs, values)]
    op = raw.build_op(op_type, *grouped, name=name, **values)
    op._attrs.update({key: read_undeclared(attrs[key]) for key in attrs if key not in declared})
    return op
