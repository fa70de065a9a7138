"""The arguments and results of a stored function: nests of specs and plain values."""

from __future__ import annotations

import collections
import inspect
import numbers
from collections.abc import Mapping

from google.protobuf.message import Message

from jflow.formats import protos, tensor_proto
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.shapes import TensorShape
from jflow.graph.specs import TensorSpec

_Parameter = inspect.Parameter


def encode(value: object) -> Message:
    """Give a StructuredValue, or raise TypeError."""
    return protos.StructuredValue(**_fields(value))


def _fields(value: object) -> dict[str, object]:
    match value:
        case None:
            return {"none_value": {}}
        case bool():
            return {"bool_value": value}
        case numbers.Integral():
            return {"int64_value": int(value)}
        case numbers.Real():
            return {"float64_value": float(value)}
        case str():
            return {"string_value": value}
        case DType():
            return {"tensor_dtype_value": value.as_datatype_enum}
        case TensorShape():
            return {"tensor_shape_value": value.as_proto()}
        case TensorSpec(name=name, shape=shape, dtype=dtype):
            spec = {"name": name, "shape": shape.as_proto(), "dtype": dtype.as_datatype_enum}
            return {"tensor_spec_value": spec}
        case Mapping() if all(isinstance(key, str) for key in value):
            return {"dict_value": {"fields": {key: encode(item) for key, item in value.items()}}}
        case tuple(_fields=names):  # type: ignore[misc]
            pairs = [{"key": key, "value": encode(item)} for key, item in zip(names, value)]
            return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
        case list() | tuple():
            kind = "list_value" if isinstance(value, list) else "tuple_value"
            return {kind: {"values": list(map(encode, value))}}
    raise TypeError(f"A SavedModel cannot describe {value!r:.100}, a {type(value).__name__}.")


def decode(proto: Message) -> object:
    kind = proto.WhichOneof("kind") or "none_value"
    value = getattr(proto, kind)
    match kind.removesuffix("_value"):
        case "none":
            return None
        case "bool" | "int64" | "float64" | "string":
            return value
        case "tensor_dtype":
            return as_dtype(value)
        case "tensor_shape":
            return TensorShape(tensor_proto.read_shape(value))
        case "tensor_spec":
            shape = tensor_proto.read_shape(value.shape)
            return TensorSpec(shape, as_dtype(value.dtype), value.name or None)
        case "dict":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple":
            named = collections.namedtuple(value.name, [pair.key for pair in value.values])  # type: ignore[misc]
            return named(*(decode(pair.value) for pair in value.values))
        case "list":
            return list(map(decode, value.values))
        case "tuple":
            return tuple(map(decode, value.values))
    raise NotImplementedError(
        f"jflow cannot load a function that takes or gives a {kind}, such as a sparse or ragged "
        "tensor. Export one that uses dense tensors."
    )


def describe_parameters(signature: inspect.Signature | None) -> Message:
    """Give a FullArgSpec, which for None takes any arguments."""

    def function(*args: object, **kwargs: object) -> None: ...

    vars(function)["__signature__"] = signature
    return encode(inspect.getfullargspec(function)._replace(annotations={}))


def read_parameters(function_spec: Message) -> inspect.Signature:
    if (spec := decode(function_spec.fullargspec)) is None:
        spec = decode(describe_parameters(None))
    args, varargs, varkw, defaults, keywords, keyword_defaults = spec[:6]  # type: ignore[index]
    defaults = dict(zip(reversed(args), reversed(defaults or ()))) | (keyword_defaults or {})
    kinds = {
        _Parameter.POSITIONAL_OR_KEYWORD: args[function_spec.is_method :],
        _Parameter.VAR_POSITIONAL: filter(None, [varargs]),
        _Parameter.KEYWORD_ONLY: keywords or (),
        _Parameter.VAR_KEYWORD: filter(None, [varkw]),
    }
    return inspect.Signature(
        [
            _Parameter(name, kind, default=defaults.get(name, _Parameter.empty))
            for kind, names in kinds.items()
            for name in names
        ]
    )
