"""Graphs and operations as GraphDef and NodeDef messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jflow.formats import protos
from jflow.graph import regions
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.platform import versions
from jflow.serialization.lowering import Lowering
from jflow.serialization.nodes import Node


def graph_def(graph: Graph, from_version: int | None = None, add_shapes: bool = False) -> Any:
    lowering = Lowering(graph.get_operations()[from_version or 0 :])
    return write_nodes(protos.GraphDef(), lowering.nodes, add_shapes)


def write_nodes(proto: Any, nodes: Iterable[Node], add_shapes: bool) -> Any:
    """Fill in an empty GraphDef."""
    nodes = list(nodes)
    if sum(map(_constant_bytes, nodes)) > protos.MAX_MESSAGE_BYTES:
        raise ValueError(
            f"GraphDef cannot be larger than 2GB. Its largest constant is "
            f"'{max(nodes, key=_constant_bytes).name}': feed such values, or load them into "
            "variables with Variable.load."
        )
    for node in nodes:
        node.write(proto.node.add(), add_shapes)
    proto.versions.producer = versions.GRAPH_DEF_VERSION
    return proto


def _constant_bytes(node: Node) -> int:
    """One value that is repeated is written once."""
    value = node.attrs.get("value")
    return value.nbytes if isinstance(value, np.ndarray) and any(value.strides) else 0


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
