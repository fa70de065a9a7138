"""What graph objects need in order to take and give protobuf messages.

This folder knows nothing of protobuf. `serialization/codec.py` implements `Codec`, and importing
jflow registers it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np

    from jflow.graph.graph import Graph
    from jflow.graph.operation import Operation
    from jflow.graph.shapes import Shape
    from jflow.graph.tensor import Tensor

Message: TypeAlias = Any
"""A protobuf message, whose fields no type checker can see."""


class Codec(Protocol):
    def graph_def(self, graph: Graph, from_version: int | None, add_shapes: bool) -> Message: ...

    def node_def(self, op: Operation) -> Message: ...

    def op_def(self, op_type: str) -> Message: ...

    def shape_proto(self, shape: Shape) -> Message: ...

    def tensor_proto(self, array: np.ndarray) -> Message: ...

    def read_attribute(self, op: Operation, name: str, value: Message) -> object: ...

    def create_op(
        self, op_type: str, inputs: Sequence[Tensor], attrs: Mapping[str, Message], name: str | None
    ) -> Operation: ...


codec: Codec


def register(implementation: Codec) -> None:
    global codec
    codec = implementation
