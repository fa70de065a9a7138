"""Choosing the ops of a SavedModel. One op that TensorFlow lacks would fail its whole import."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

from jflow.graph import signatures
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.serialization import collection_defs, export, foreign

_LOWERED = ("HistoryRead", "HistoryConcat")


def _is_own(op: Operation) -> bool:
    if op._owner is not None or op.type in signatures.TENSORFLOW_OPS or op.type in _LOWERED:
        return False
    # An imported custom op goes back to a TensorFlow that has it.
    return not foreign.is_unknown(op.type)


def _own_ops(ops: list[Operation]) -> dict[Operation, Operation]:
    """Map each op that cannot be exported to the op of jflow's own that is the reason."""
    causes = {op: op for op in ops if _is_own(op)}
    # A history becomes a stack, which can be read but is not a value to compute with.
    for history in (op for op in ops if op.type == "LoopHistory"):
        users = history.outputs[0].consumers()
        causes |= {user: history for user in users if user.type not in (*_LOWERED, "LoopHistory")}
    return causes


def portable_ops(graph: Graph, wanted: Iterable[Operation]) -> list[Operation]:
    """List the ops that depend on none of jflow's own, which must include those `wanted`."""
    ops = graph.get_operations()
    causes = _own_ops(ops)
    users: dict[Operation, list[Operation]] = collections.defaultdict(list)
    for op in ops if causes else ():
        for need in export.needs(op):
            users[need].append(op)
    pending = list(causes)
    while pending:
        op = pending.pop()
        fresh = [user for user in users[op] if user not in causes]
        causes |= dict.fromkeys(fresh, causes[op])
        pending += fresh
    _refuse(causes, wanted)
    return [op for op in ops if op not in causes]


def require_portable(ops: list[Operation]) -> None:
    _refuse(_own_ops(ops), ops)


def _refuse(causes: dict[Operation, Operation], wanted: Iterable[Operation]) -> None:
    if blocking := {f"{causes[op].type} '{causes[op].name}'" for op in wanted if op in causes}:
        raise ValueError(
            f"Cannot export a SavedModel that needs {', '.join(sorted(blocking))}: TensorFlow "
            "lacks these ops. Leave them out of the signatures, or use tf.train.export_meta_graph, "
            "which jflow can read back."
        )


def fit_collections(meta_graph: Any) -> None:
    """Make the collections name no op that was left out."""
    nodes = {node.name for node in meta_graph.graph_def.node}
    for key, collection in meta_graph.collection_def.items():
        collection_defs.drop_absent_ops(key, collection, nodes)
