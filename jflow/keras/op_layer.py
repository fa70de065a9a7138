"""`TensorFlowOpLayer`: a plain op that stands between the layers of a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jflow.formats import protos
from jflow.graph import nest, raw, signatures, static
from jflow.graph.conversion import TensorLike, convert
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.layers.base import Call, Layer
from jflow.layers.keras import values
from jflow.serialization.nodes import Node

_PREFIX = "tf_op_layer_"


class TensorFlowOpLayer(Layer):
    """`constants` has, by position, those inputs of the op that do not follow from the model's."""

    def __init__(
        self,
        node_def: Node | dict[str, object] | bytes | str,
        name: str,
        constants: Mapping[int, TensorLike] | None = None,
        trainable: bool = True,
        dtype: DType | str | None = None,
    ) -> None:
        super().__init__(trainable, _PREFIX + name, dtype)
        self._node = node_def if isinstance(node_def, Node) else _parse(node_def)
        self.constants = {int(index): value for index, value in (constants or {}).items()}
        self.built = True

    @property
    def node_def(self) -> protos.NodeDef:
        self._refuse_control_flow("described")
        return self._node.write(protos.NodeDef())

    def _refuse_control_flow(self, action: str) -> None:
        if self._node.op in ("CondResult", "LoopResult"):
            raise NotImplementedError(
                f"A model cannot be {action} across the control flow of {self._node.name}. Put "
                "the tf.cond or tf.while_loop in a Lambda layer."
            )

    def call(self, inputs: Tensor | list[Tensor]) -> Tensor | list[Tensor]:  # type: ignore[override]
        self._refuse_control_flow("called again")
        node, flat = self._node, nest.flatten(inputs)
        for index, value in sorted(self.constants.items()):
            is_tensor = isinstance(value, Tensor)
            flat.insert(index, value if is_tensor else convert(value, node.input_dtypes()[index]))
        attrs = {key: value for key, value in node.attrs.items() if not key.startswith("_")}
        spans = signatures.spans(signatures.signature(node.op).inputs, attrs)
        name = node.name.rpartition("/")[2]
        return _bare(raw.build_op(node.op, *(flat[s] for s in spans), name=name, **attrs).outputs)

    def get_config(self) -> dict[str, Any]:
        from google.protobuf import json_format

        return super().get_config() | {
            "name": self.name.removeprefix(_PREFIX),
            "node_def": json_format.MessageToDict(self.node_def),
            "constants": {index: value_of(x) for index, x in self.constants.items()},
        }


def value_of(x: TensorLike) -> TensorLike:
    """Compute a constant of a configuration, without a session where it needs none."""
    folded = static.fold(x) if isinstance(x, Tensor) else x
    return values.get_value(x) if folded is None else folded


def _parse(node_def: dict[str, object] | bytes | str) -> Node:
    from google.protobuf import json_format

    if isinstance(node_def, dict):
        return Node.read(json_format.ParseDict(node_def, protos.NodeDef()))
    data = node_def.encode() if isinstance(node_def, str) else node_def
    return Node.read(protos.NodeDef.FromString(data))


def _bare(tensors: list[Tensor]) -> Tensor | list[Tensor]:
    return tensors[0] if len(tensors) == 1 else list(tensors)


def record_as_layer(op: Operation, reached: set[Tensor]) -> None:
    """Give the outputs of `op` the history of a call on those of its inputs that are `reached`."""
    constants = {
        index: x
        for index, x in enumerate(op.inputs)
        if x not in reached and not hasattr(x, "_keras_history")
    }
    inputs = [x for index, x in enumerate(op.inputs) if index not in constants]
    layer = TensorFlowOpLayer(Node.of(op), op.name, constants, dtype=inputs[0].dtype)
    layer._record(Call(inputs, (), {}, _bare(op.outputs)), None)
