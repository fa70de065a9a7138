"""Op signatures: the inputs, outputs and attributes of each op type.

`signatures.txt` has a line for each op of TensorFlow 1.15, written by `tools/record_signatures.py`:

    NAME | INPUTS | OUTPUTS | ATTRIBUTES | stateful gradient
    AddN | inputs: N * T | sum: T | N: int >= 1; T: type {float32,int32} |

So dtype checks, defaults and the attributes of an exported node are TensorFlow's by construction,
and a graph can hold an op that jflow has no kernel for.

An attribute's value is kept as an int, float, bool, str, DType, `Shape` or NumPy array, or a
tuple of those for a list.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
import re
from pathlib import Path
from typing import Any

import numpy as np

from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.shapes import to_shape

REQUIRED: Any = object()

_ARGUMENT = re.compile(r"(\w+): (ref )?(?:(\w+) \* )?(\w+)")
_ATTRIBUTE = re.compile(r"(\w+): ([\w()]+)(?: \{(.*?)\})?(?: >= (-?\d+))?(?: = (.*))?")


@dataclasses.dataclass(frozen=True, slots=True)
class Argument:
    """An input or output. Exactly one of `dtype`, `type_attr` and `types_attr` is set."""

    name: str
    is_ref: bool
    count_attr: str | None
    dtype: DType | None
    type_attr: str | None
    types_attr: str | None

    @property
    def is_list(self) -> bool:
        return bool(self.count_attr or self.types_attr)

    def dtypes(self, attrs: dict[str, Any]) -> list[DType]:
        """List the dtype of each tensor that this argument stands for."""
        if self.types_attr:
            found = list(attrs[self.types_attr])
        else:
            count = attrs[self.count_attr] if self.count_attr else 1
            found = [attrs[self.type_attr] if self.type_attr else self.dtype] * count
        return [dtype._as_ref for dtype in found] if self.is_ref else found


@dataclasses.dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    kind: str
    allowed: tuple[Any, ...] | None
    minimum: int | None
    default: Any


@dataclasses.dataclass(frozen=True, slots=True)
class Signature:
    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    attributes: dict[str, Attribute]
    stateful: bool
    has_gradient: bool
    """Whether TensorFlow registers a gradient for the op, or says that it has none."""
    inferred: frozenset[str]
    """The attributes that follow from the inputs, such as `T` and `N`."""
    is_single: bool
    """Whether the op has one output, which is no list."""

    def output_dtypes(self, attrs: dict[str, Any]) -> list[DType]:
        return [dtype for argument in self.outputs for dtype in argument.dtypes(attrs)]


def spans(arguments: tuple[Argument, ...], attrs: dict[str, Any]) -> list[Any]:
    """Give each argument's place in the flat list of tensors: an index, or a slice for a list."""
    if not any(argument.count_attr or argument.types_attr for argument in arguments):
        return list(range(len(arguments)))
    places: list[Any] = []
    start = 0
    for argument in arguments:
        count = len(argument.dtypes(attrs)) if argument.is_list else 1
        places.append(slice(start, start + count) if argument.is_list else start)
        start += count
    return places


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if not isinstance(value, str):
        raise TypeError
    return value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _whole(value: Any) -> int:
    return int(value) if isinstance(value, float | np.floating) else operator.index(value)


_COERCIONS: dict[str, Any] = {
    "string": _text,
    "int": _whole,
    "float": lambda value: float(np.float32(float(value))),
    "bool": _flag,
    "type": lambda value: as_dtype(value).base_dtype,
    "shape": to_shape,
    "tensor": np.asarray,
    "func": lambda value: value,
}


def coerce(kind: str, value: Any) -> Any:
    """Bring an attribute's value to the form in which it is kept, or raise TypeError."""
    if not kind.startswith("list("):
        return _COERCIONS[kind](value)
    if isinstance(value, str | bytes):
        raise TypeError
    return tuple(map(_COERCIONS[kind[5:-1]], value))


def _parse_attribute(text: str) -> Attribute:
    match = _ATTRIBUTE.fullmatch(text)
    assert match, text
    name, kind, choices, minimum, literal = match.groups()
    allowed = None if choices is None else tuple(choices.split(","))
    if allowed and "type" in kind:
        allowed = tuple(map(as_dtype, allowed))
    default = REQUIRED
    if literal is not None:
        default = coerce(kind, literal if kind == "float" else ast.literal_eval(literal))
    return Attribute(name, kind, allowed, None if minimum is None else int(minimum), default)


def _parse_arguments(text: str, attributes: dict[str, Attribute]) -> tuple[Argument, ...]:
    arguments = []
    for name, ref, count, kind in _ARGUMENT.findall(text):
        form = attributes[kind].kind if kind in attributes else None
        arguments.append(
            Argument(
                name,
                is_ref=bool(ref),
                count_attr=count or None,
                dtype=None if form else as_dtype(kind),
                type_attr=kind if form == "type" else None,
                types_attr=kind if form == "list(type)" else None,
            )
        )
    return tuple(arguments)


def _parse(line: str) -> Signature:
    name, inputs, outputs, listed, flags = (field.strip() for field in line.split(" |"))
    attributes = {a.name: a for a in map(_parse_attribute, filter(None, listed.split("; ")))}
    arguments = _parse_arguments(inputs, attributes)
    named = (n for a in arguments for n in (a.count_attr, a.type_attr, a.types_attr))
    return Signature(
        name,
        arguments,
        results := _parse_arguments(outputs, attributes),
        attributes,
        stateful="stateful" in flags,
        has_gradient="gradient" in flags,
        inferred=frozenset(filter(None, named)),
        is_single=len(results) == 1 and not results[0].is_list,
    )


_TABLE = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
_LINES = {line.partition(" ")[0]: line for line in _TABLE.splitlines()}
TENSORFLOW_OPS = frozenset(_LINES)


def declare(line: str) -> None:
    """Add an op type of jflow's own, in the table's notation."""
    _LINES[line.partition(" ")[0]] = line
    signature.cache_clear()


def exists(op_type: str) -> bool:
    return op_type in _LINES


@functools.cache
def signature(op_type: str) -> Signature:
    return _parse(_LINES[op_type])
