"""`Operation`, one node of a graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from jflow.graph import defaults, devices, protobuf, signatures, source
from jflow.graph.dtypes import DType
from jflow.graph.regions import Region
from jflow.graph.tensor import Tensor

if TYPE_CHECKING:
    from jflow.graph.graph import Graph

VARIABLE_OPS = frozenset(["Variable", "VariableV2", "VarHandleOp", "TemporaryVariable"])
SWITCH_OPS = ("Switch", "RefSwitch")

# The read that is built with a variable stands for the variable itself, and is no snapshot.
_READS = {"Identity": "/read", "ReadVariableOp": "/Read/ReadVariableOp"}


class Operation:
    """A node that takes tensors and produces tensors. Functions such as `tf.matmul` make them."""

    _owner: Any = None
    """For a result of a conditional or loop, that `Conditional` or `Loop`."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        signature: signatures.Signature,
        inputs: Sequence[Tensor],
        attrs: dict[str, Any],
        dtypes: Sequence[DType],
    ) -> None:
        self.graph = graph
        self.name = name
        self.type = signature.name
        self.inputs = tuple(inputs)
        self.outputs = [Tensor(self, index, dtype) for index, dtype in enumerate(dtypes)]
        self.control_inputs: list[Operation] = []
        self.device = ""
        self._id = 0
        self._signature = signature
        self._attrs = attrs
        self._region: Region | None = None
        self._line = source.user_line()
        if self.type in VARIABLE_OPS:
            self.outputs[0]._variable = self
        elif inputs and dtypes and (variable := inputs[0]._variable) is not None:
            is_read = name == variable.name + _READS.get(self.type, "")
            if dtypes[0]._is_ref_dtype or dtypes[0].name == "resource" or is_read:
                for output in self.outputs[: 2 if self.type in SWITCH_OPS else 1]:
                    output._variable = variable

    def _as_result(self) -> Operation | None:
        """Give what a builder returns for an op without outputs."""
        return self

    def _without_values(self) -> Operation:
        """Give an op like this one that keeps no eager tensor alive."""
        return self

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        """Read an attribute. As in a protobuf, text comes back as bytes."""
        if name not in self._attrs:
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'.")
        value = self._attrs[name]
        declared = self._signature.attributes.get(name)
        kind = declared.kind if declared else "list()" if isinstance(value, tuple) else ""
        if kind.startswith("list("):
            return [_public_form(kind[5:-1], item) for item in value]
        return _public_form(kind, value)

    def colocation_groups(self) -> list[bytes]:
        return [group.encode() for group in self._attrs.get("_class") or [f"loc:@{self.name}"]]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        defaults.session_for(self.graph, session, "run an operation").run(self, feed_dict)

    @property
    def node_def(self) -> Any:
        return protobuf.codec.node_def(self)

    @property
    def op_def(self) -> Any:
        return protobuf.codec.op_def(self.type)

    @property
    def traceback(self) -> list[tuple[str, int, str, str]]:
        """The line of the user's program that built this op."""
        return [source.as_frame(self._line)]

    def _arguments(self, items: Sequence[Any]) -> list[Any]:
        """Group one item for each input tensor into one for each argument of the signature."""
        return [items[span] for span in signatures.spans(self._signature.inputs, self._attrs)]

    def _get_control_flow_context(self) -> Region | None:
        return self._region

    def _set_device(self, device: Any) -> None:
        self.device = devices.canonical_name(device)

    _set_device_from_string = _set_device

    @property
    def _outputs(self) -> list[Tensor]:
        return self.outputs

    def _set_attr(self, attr_name: str, attr_value: Any) -> None:
        self._attrs[attr_name] = protobuf.codec.read_attribute(self, attr_name, attr_value)
        self.graph._folded.clear()
        self.graph._large_constants.clear()
        self.graph._edits += 1

    def _add_control_inputs(self, ops: Iterable[Operation]) -> None:
        self.control_inputs += [op for op in ops if op not in self.control_inputs]
        self.graph._edits += 1

    def _add_control_input(self, op: Operation) -> None:
        self._add_control_inputs([op])

    def _update_input(self, index: int, tensor: Tensor) -> None:
        self.inputs[index]._consumers.remove(self)
        self.inputs = (*self.inputs[:index], tensor, *self.inputs[index + 1 :])
        tensor._consumers.append(self)
        self.graph._folded.clear()
        self.graph._large_constants.clear()
        self.graph._edits += 1

    def _explain(self, problem: str) -> str:
        """Write an error message that names this op and the line that built it.

        The first line of `problem` follows the name; any others, such as the fix, come last.
        """
        first, _, rest = problem.partition("\n")
        advice = "".join(f"\n  {line}" for line in rest.splitlines())
        return f"{self.type} '{self.name}' {first}{source.describe(self._line)}{advice}"

    def __str__(self) -> str:
        return str(self.node_def)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


def _public_form(kind: str, value: Any) -> Any:
    if kind == "shape":
        return protobuf.codec.shape_proto(value)
    if kind == "tensor":
        return protobuf.codec.tensor_proto(value)
    return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
