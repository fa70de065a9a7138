"""The default graph and session of each thread."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jflow.graph.graph import Graph


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Any] = []


stacks = _Stacks()
_global_graph: list[Graph] = []


@contextlib.contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[Any]:
    stack.append(item)
    try:
        yield item
    finally:
        leave(stack, item)


def leave(stack: list[Any], item: Any) -> None:
    """Take `item` off `stack`. An InteractiveSession may leave out of turn."""
    for index in reversed(range(len(stack))):
        if stack[index] is item:
            del stack[index]
            return


def get_default_graph() -> Graph:
    """Give the graph of this thread's innermost `as_default` block, or else the global one."""
    if stacks.graphs:
        return stacks.graphs[-1]
    if not _global_graph:
        from jflow.graph.graph import Graph

        _global_graph.append(Graph())
    return _global_graph[0]


def reset_default_graph() -> None:
    """Start a new default graph. Sessions and tensors of the old one go on using the old one."""
    if (graph := get_default_graph())._is_eager:
        return graph._forget()  # type: ignore[attr-defined]
    interactive = sum(getattr(session, "_holds_graph", False) for session in stacks.sessions)
    if len(stacks.graphs) > interactive:
        raise AssertionError(
            "tf.reset_default_graph() cannot be used inside `with graph.as_default()` or "
            "`with tf.Session()`. Leave that block first, or make a new tf.Graph()."
        )
    stacks.graphs.clear()
    _global_graph[:] = [graph for graph in _global_graph if graph._is_eager]


def replace_global_graph(graph: Graph | None) -> None:
    _global_graph[:] = [] if graph is None else [graph]


def get_default_session() -> Any:
    """Give the session that this thread last made the default, or None if there is none."""
    return stacks.sessions[-1] if stacks.sessions else None


def session_for(graph: Graph, session: Any, action: str) -> Any:
    """Choose the session for `Tensor.eval` or `Operation.run`."""
    which = "default" if session is None else "given"
    if session is None:
        session = get_default_session()
    if session is None:
        raise ValueError(
            f"Cannot {action}: there is no default session. "
            "Use `with session.as_default():`, or pass session=."
        )
    if session.graph is not graph:
        raise ValueError(f"Cannot {action}: the {which} session belongs to another graph.")
    return session
