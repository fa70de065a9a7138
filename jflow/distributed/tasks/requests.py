"""A request: ops on the state of one task, in order, as a GraphDef with feeds.

A task builds only ops that use a variable, queue, accumulator or table, and refuses the rest.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from jflow.formats import protos
from jflow.graph import errors, registry, signatures
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.tensor import Tensor

CANCEL = "cancel"
"""The header of a message that cancels the request before it."""

RESOURCES = (
    "FIFOQueue",
    "PaddingFIFOQueue",
    "RandomShuffleQueue",
    "PriorityQueue",
    "ConditionalAccumulator",
    "ResourceConditionalAccumulator",
    "SparseConditionalAccumulator",
    "HashTable",
    "MutableHashTable",
    "MutableDenseHashTable",
)
_USES = ("Queue", "Accumulator", "ResourceAccumulator", "SparseAccumulator", "LookupTable")
_PLAIN = {*VARIABLE_OPS, "NoOp", "Placeholder", "Identity", "ReadVariableOp", "InitializeTableV2"}


def is_served(op_type: str) -> bool:
    kernel = registry.OPS.get(op_type)
    if op_type in _PLAIN or (kernel and op_type.startswith((*RESOURCES, *_USES))):
        return True
    if kernel is None:
        return False
    inputs = signatures.signature(op_type).inputs
    has_ref = any(argument.is_ref and argument.name != "reader_handle" for argument in inputs)
    return bool(has_ref or kernel.writes or kernel.refs or kernel.peeks or kernel.shape_only)


def check_served(graph_def: Any) -> None:
    if refused := sorted({node.op for node in graph_def.node if not is_served(node.op)}):
        message = f"jflow does not support {', '.join(refused)} on the state of another task."
        raise errors.UnimplementedError(None, None, message)


class Request:
    """Built once by `read` and `add`, and then sent on every run."""

    def __init__(self) -> None:
        self.graph_def = protos.GraphDef()
        self.feeds: list[str] = []
        self.fetches: list[str] = []
        self.ops: dict[str, Operation] = {}
        self._last: list[str] = []

    def _copy(self, op: Operation, inputs: Sequence[str] = ()) -> str:
        if op.name not in self.ops:
            self.ops[op.name] = op
            node = self.graph_def.node.add(name=op.name, op=op.type, input=inputs)
            for name, value in op.node_def.attr.items():
                if not name.startswith("_"):
                    node.attr[name].CopyFrom(value)
        return op.name

    def _new(self, op_type: str, inputs: Sequence[str], attribute: str, dtype: Any) -> str:
        name = f"request/{len(self.graph_def.node)}"
        node = self.graph_def.node.add(name=name, op=op_type, input=inputs)
        node.attr[attribute].type = dtype.base_dtype.as_datatype_enum
        return name

    def _value(self, variable: Operation) -> str:
        is_handle = variable.type == "VarHandleOp"
        op_type, attribute = ("ReadVariableOp", "dtype") if is_handle else ("Identity", "T")
        inputs = [self._copy(variable), *self._last]
        return self._new(op_type, inputs, attribute, variable._attrs["dtype"])

    def read(self, variable: Operation) -> None:
        name = self._value(variable)
        self.fetches.append(f"{name}:0")
        self._last = [f"^{name}"]

    def add(self, op: Operation, held: dict[int, Operation]) -> None:
        """`held` has the variable or resource behind each input that is not sent."""
        inputs = [self._input(tensor, held.get(at)) for at, tensor in enumerate(op.inputs)]
        self._last = [f"^{self._copy(op, [*inputs, *self._last])}"]
        self.fetches += [tensor.name for tensor in op.outputs if tensor._variable is None]

    def _input(self, tensor: Tensor, source: Operation | None) -> str:
        if source is None:
            self.feeds.append(self._new("Placeholder", [], "dtype", tensor.dtype) + ":0")
            return self.feeds[-1]
        return (
            self._copy(source) if tensor.dtype is source.outputs[0].dtype else self._value(source)
        )

    def finish(self) -> None:
        self.graph_def.node.add(name="request/end", op="NoOp", input=self._last)
        check_served(self.graph_def)
        self.serialized = self.graph_def.SerializeToString(deterministic=True)
        self.description = {
            "feeds": self.feeds,
            "fetches": self.fetches,
            "targets": ["request/end"],
        }
        self.key = hashlib.blake2s(self.serialized + str(self.description).encode()).hexdigest()
