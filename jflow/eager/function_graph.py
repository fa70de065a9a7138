"""`FunctionGraph`: the part of a graph that belongs to one trace of a `tf.function`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from jflow.formats import protos
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation

if TYPE_CHECKING:
    from google.protobuf.message import Message


class FunctionGraph:
    """It lists only the ops that the function runs. In all else it is the whole graph."""

    def __init__(
        self, graph: Graph, inputs: Mapping[Operation, str], results: Sequence[Operation]
    ) -> None:
        self._graph, self._inputs, self._results = graph, inputs, results

    def __getattr__(self, name: str) -> object:
        return getattr(self._graph, name)

    def get_operations(self) -> list[Operation]:
        from jflow.serialization import export

        return list(dict.fromkeys([*self._inputs, *export.needed_ops(self._results)]))

    def as_graph_def(self, from_version: None = None, add_shapes: bool = False) -> Message:
        from jflow.serialization import export
        from jflow.serialization.lowering import Lowering

        with self._renamed(self._inputs):
            nodes = Lowering(self.get_operations()).nodes
        for node in nodes:
            node.attrs = {} if node.op == "EagerResource" else node.attrs
        return export.write_nodes(protos.GraphDef(), nodes, add_shapes)

    @contextlib.contextmanager
    def _renamed(self, names: Mapping[Operation, str]) -> Iterator[None]:
        """Give some ops these names, and number those that share one, as eager variables may."""
        before, taken = {op: op.name for op in [*names, *self.get_operations()]}, set[str]()
        try:
            for at, op in enumerate(before):
                name = names.get(op, op.name)
                op.name = f"{name}.{at}" if name in taken else name
                taken.add(op.name)
            yield
        finally:
            for op, name in before.items():
                op.name = name
