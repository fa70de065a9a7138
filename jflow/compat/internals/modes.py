"""Answers about modes that jflow is never in, which libraries ask before they build anything."""

from __future__ import annotations

from typing import Any


def skip_summary() -> bool:
    """Say that a summary may be built. A strategy itself drops those of its later replicas."""
    return False


def containing_xla_context(ctxt: Any) -> None:
    return None


def is_in_xla_context(graph_or_op: Any) -> bool:
    return False
