"""Answers about modes that jflow is never in, which libraries ask before they build anything."""

from __future__ import annotations

from typing import Any


def skip_summary() -> bool:
    """Say that this is not a second replica, whose summaries would be left out."""
    return False


def has_strategy() -> bool:
    return False


def in_cross_replica_context() -> bool:
    return False


class ReplicaContext:
    """That of the only replica."""

    num_replicas_in_sync = 1
    replica_id_in_sync_group = 0


def get_replica_context() -> ReplicaContext:
    return ReplicaContext()


def containing_xla_context(ctxt: Any) -> None:
    return None


def is_in_xla_context(graph_or_op: Any) -> bool:
    return False
