"""The protobuf forms of graph objects, for methods such as `Graph.as_graph_def`.

Importing jflow imports this module, so each method imports the code that it needs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from jflow.formats.tensor_proto import make_tensor_proto, shape_proto
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.protobuf import Message
from jflow.graph.shapes import Shape
from jflow.graph.tensor import Tensor


class ProtobufCodec:
    def graph_def(self, graph: Graph, from_version: int | None, add_shapes: bool) -> Message:
        from jflow.serialization import export

        return export.graph_def(graph, from_version, add_shapes)

    def node_def(self, op: Operation) -> Message:
        from jflow.serialization import export

        return export.node_def(op)

    def op_def(self, op_type: str) -> Message:
        from jflow.serialization import attributes

        return attributes.op_def(op_type)

    def shape_proto(self, shape: Shape) -> Message:
        return shape_proto(shape)

    def tensor_proto(self, array: np.ndarray) -> Message:
        return make_tensor_proto(array)

    def read_attribute(self, op: Operation, name: str, value: Message) -> object:
        from jflow.serialization import attributes

        return attributes.read_attribute(op, name, value)

    def create_op(
        self, op_type: str, inputs: Sequence[Tensor], attrs: Mapping[str, Message], name: str | None
    ) -> Operation:
        from jflow.serialization import attributes

        return attributes.create_op(op_type, list(inputs), attrs, name)
