"""`Node`: a NodeDef in Python's own values, which is the form that import and export work on."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from jflow.formats import protos, varint
from jflow.graph import signatures
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.serialization import attributes, extensions

if TYPE_CHECKING:
    from google.protobuf.message import Message

_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9_.\->/]*")
_OP_TYPE = re.compile(r"\w[\w>]*")
_new_tuple = tuple.__new__  # A NamedTuple's own constructor is a call in Python.
_NAME_KEY, _INPUT_KEY = b"\x0a", b"\x1a"
_MOST_TENSORS = 1 << 20
_HINTS = frozenset(["debug_name", "grad_a", "grad_b", "grad_x", "grad_y", "metadata"])


class Port(NamedTuple):
    """One output of a node."""

    node: str
    output: int = 0

    @classmethod
    def parse(cls, text: str) -> Port:
        if ":" not in text:
            return _new_tuple(cls, (text, 0))
        name, _, index = text.rpartition(":")
        return cls(name, int(index)) if index.isdecimal() else cls(text)

    @classmethod
    def of(cls, tensor: Tensor) -> Port:
        return cls(tensor.op.name, tensor.value_index)

    def __str__(self) -> str:
        return f"{self.node}:{self.output}"


def read_nodes(node_defs: Iterable[Any]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for node in map(Node.read, node_defs):
        if nodes.setdefault(node.name, node) is not node:
            raise node.refusal("another node has the same name.")
    return nodes


def node_name(text: str) -> str:
    """Give the node that an input such as '^a' or 'a:1' names."""
    return Port.parse(text.removeprefix("^")).node


@functools.lru_cache(4096)
def _serialized_head(op_type: str, device: str) -> bytes:
    return protos.NodeDef(op=op_type, device=device).SerializeToString()


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """`shapes` has the static shape of each output, where those are recorded."""

    name: str
    op: str
    inputs: list[Port] = dataclasses.field(default_factory=list)
    attrs: dict[str, Any] = dataclasses.field(default_factory=dict)
    controls: list[str] = dataclasses.field(default_factory=list)
    device: str = ""
    shapes: tuple[Any, ...] = ()

    @classmethod
    def of(cls, op: Operation) -> Node:
        inputs = [_new_tuple(Port, (x.op.name, x.value_index)) for x in op.inputs]
        controls = [control.name for control in op.control_inputs] if op.control_inputs else []
        shapes = tuple([tensor._shape for tensor in op.outputs])
        attrs, extension = op._attrs, extensions.find(op.type)
        if extension and extension.stored_attributes:
            attrs = extension.stored_attributes(op)
        return cls(op.name, op.type, inputs, attrs, controls, op.device, shapes)

    @property
    def sources(self) -> list[str]:
        return [port.node for port in self.inputs] + self.controls

    def refusal(self, problem: str) -> ValueError:
        return ValueError(f"Cannot import the {self.op} node '{self.name}': {problem}")

    def checked_count(self, count: int) -> int:
        if not 0 <= count <= _MOST_TENSORS:
            raise self.refusal(f"it claims {count} inputs or outputs. The file may be damaged.")
        return count

    def input_dtypes(self) -> list[DType]:
        arguments = signatures.signature(self.op).inputs
        return [dtype for argument in arguments for dtype in argument.dtypes(self.attrs)]

    def write(self, proto: Any, add_shapes: bool = False) -> Any:
        """Fill in an empty NodeDef."""
        proto.MergeFromString(self.serialized(add_shapes))
        if self.has_large_value:
            self.write_large_value(proto)
        return proto

    @property
    def has_large_value(self) -> bool:
        """`serialized` leaves such a constant out, since it would be copied many times."""
        return "value" in self.attrs and attributes.is_large(self.attrs["value"])

    def write_large_value(self, proto: Message) -> None:
        attributes.write(proto.attr["value"], "tensor", self.attrs["value"])

    def serialized(self, add_shapes: bool) -> bytes:
        """Give a NodeDef. Joining bytes takes a third of the time of filling in a message."""
        declared = signatures.signature(self.op).attributes
        parts = [
            varint.field(_NAME_KEY, self.name.encode()),
            _serialized_head(self.op, self.device),
        ]
        for name, output in self.inputs:
            parts.append(
                varint.field(_INPUT_KEY, (f"{name}:{output}" if output else name).encode())
            )
        for name in self.controls:
            parts.append(varint.field(_INPUT_KEY, f"^{name}".encode()))
        for name, value in self.attrs.items():
            if name != "value" or not attributes.is_large(value):
                kind = declared[name].kind if name in declared else attributes.kind_of(value)
                parts.append(attributes.serialized(name, kind, value))
        if add_shapes and self.shapes:
            parts.append(attributes.serialized("_output_shapes", "list(shape)", self.shapes))
        return b"".join(parts)

    @classmethod
    def read(cls, proto: Any) -> Node:
        """Read a NodeDef, and give its absent attributes their defaults."""
        node = cls(proto.name, proto.op, device=proto.device)
        if extension := extensions.find(node.op):
            extension.load()
        if not (_NAME.fullmatch(node.name) and _OP_TYPE.fullmatch(node.op)):
            raise node.refusal("its name or op type is empty or has invalid characters.")
        for text in proto.input[:]:
            if text.startswith("^"):
                node.controls.append(text[1:])
            else:
                node.inputs.append(Port.parse(text))
        is_known, stored = signatures.exists(node.op), proto.attr
        declared = signatures.signature(node.op).attributes if is_known else {}
        for name in sorted(stored):
            value = stored[name]
            try:
                if name == "_output_shapes":
                    node.shapes = attributes.read(value, "list(shape)")
                elif name in declared:
                    node.attrs[name] = attributes.read(value, declared[name].kind)
                else:
                    node._add_undeclared(name, attributes.read_undeclared(value))
            except (TypeError, ValueError) as error:
                raise node.refusal(f"its attribute '{name}' is invalid. {error}") from None
        for name, attribute in declared.items():
            if name not in node.attrs and attribute.default is signatures.REQUIRED:
                raise node.refusal(f"it lacks the attribute '{name}', which has no default.")
            node.attrs.setdefault(name, attribute.default)
        if is_known and "_input_types" not in declared:
            node._check_signature()
        return node

    def _check_signature(self) -> None:
        declared = signatures.signature(self.op)
        total = 0
        for argument in (*declared.inputs, *declared.outputs):
            if argument.count_attr:
                total += self.checked_count(self.attrs[argument.count_attr])
                self.checked_count(total)
        for name, attribute in declared.attributes.items():
            choices = attribute.allowed if attribute.kind == "string" else None
            if choices and self.attrs[name] not in choices:
                raise self.refusal(f"its '{name}' must be one of {', '.join(choices)}.")
            if attribute.minimum is not None:
                value = self.attrs[name]
                if (len(value) if isinstance(value, tuple) else value) < attribute.minimum:
                    raise self.refusal(f"its '{name}' is below the minimum of {attribute.minimum}.")
        if len(self.inputs) != (count := len(self.input_dtypes())):
            raise self.refusal(f"it has {len(self.inputs)} inputs, but the op takes {count}.")
        if self.op == "Const" and self.attrs["value"].dtype != self.attrs["dtype"]._numpy:
            raise self.refusal(f"its value is not of its dtype, {self.attrs['dtype'].name}.")

    def _add_undeclared(self, name: str, value: Any) -> None:
        if name == "_class" and not isinstance(value, tuple):
            raise ValueError("It must be a list of strings.")
        if name.startswith("_") or self.op not in signatures.TENSORFLOW_OPS:
            self.attrs[name] = value
        # Later releases added attributes whose default, which changes nothing, is empty or false.
        elif name not in _HINTS and not (isinstance(value, int | str | tuple) and not value):
            raise ValueError("TensorFlow 1.15 lacks it. Export with strip_default_attrs=True.")
