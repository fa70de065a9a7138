"""Graphs and operations as GraphDef and NodeDef messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jflow.formats import protos, varint
from jflow.graph import collector, regions
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.platform import versions
from jflow.serialization.lowering import Lowering
from jflow.serialization.nodes import Node

_NODE_KEY = b"\x0a"


@collector.paused()
def graph_def(graph: Graph, from_version: int | None = None, add_shapes: bool = False) -> Any:
    lowering = Lowering(graph.get_operations()[from_version or 0 :])
    return write_nodes(protos.GraphDef(), lowering.nodes, add_shapes)


def write_nodes(proto: Any, nodes: Iterable[Node], add_shapes: bool) -> Any:
    """Fill in an empty GraphDef."""
    nodes = list(nodes)
    large = {at: node for at, node in enumerate(nodes) if node.has_large_value}
    if sum(map(_constant_bytes, large.values())) > protos.MAX_MESSAGE_BYTES:
        raise ValueError(
            f"GraphDef cannot be larger than 2GB. Its largest constant is "
            f"'{max(large.values(), key=_constant_bytes).name}': feed such values, or load them "
            "into variables with Variable.load."
        )
    fields = [varint.field(_NODE_KEY, node.serialized(add_shapes)) for node in nodes]
    proto.MergeFromString(b"".join(fields))
    for at, node in large.items():
        node.write_large_value(proto.node[at])
    proto.versions.producer = versions.GRAPH_DEF_VERSION
    return proto


def _constant_bytes(node: Node) -> int:
    """One value that is repeated is written once."""
    value = node.attrs["value"]
    return value.nbytes if any(value.strides) else 0


def node_def(op: Operation) -> Any:
    return Node.of(op).write(protos.NodeDef())


def needs(op: Operation) -> list[Operation]:
    found = [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    around = (getattr(region, "conditional", region) for region in regions.lineage(op._region))
    for owner in (op._owner, *around):
        found += getattr(owner, "control_inputs", ())
        if (test := getattr(owner, "selector", getattr(owner, "predicate", None))) is not None:
            found.append(test.op)
    return found


def needed_ops(wanted: Iterable[Operation]) -> list[Operation]:
    """List, oldest first, the ops that those `wanted` need, and those themselves."""
    found = dict.fromkeys(pending := list(wanted))
    while pending:
        fresh = [need for need in needs(pending.pop()) if need not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return sorted(found, key=lambda op: op._id)
