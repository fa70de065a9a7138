"""The scopes and collections of whichever graph is the default."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from jflow.graph import defaults
from jflow.graph.arguments import listed
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import EagerTensor
from jflow.graph.graph import Graph


def graph_of(values: Iterable[Any]) -> Graph:
    """Find the one graph that the tensors among `values` share, or else the default graph."""
    first = None
    for value in values:
        graph = getattr(value, "graph", None)
        if not isinstance(graph, Graph) or type(value) is EagerTensor:
            continue
        if first is None:
            first = value
        elif graph is not first.graph:
            raise ValueError(
                f"{value!r} must be from the same graph as {first!r}. One was built before "
                "tf.reset_default_graph() or inside another `with graph.as_default()`."
            )
    return get_default_graph() if first is None else first.graph


class name_scope:
    """Prefix the names of new ops, which are built in the graph of `values`.

    Entering gives the scope with a trailing slash. An op given that as its name takes the name of
    the scope itself, which is how a function's last op gets the name that its caller chose.
    """

    def __init__(self, name: str | None, default_name: str | None = None, values: Any = None):
        if not (default_name is None or isinstance(default_name, str)):
            raise TypeError("default_name must be a string. Pass the tensors as values=.")
        self.name = default_name if name is None else name
        self._values = values
        self._entered: list[tuple[Graph, str]] = []

    def __enter__(self) -> str:
        if self.name is None and self._values is not None:
            raise ValueError("At least one of name and default_name must be given.")
        graph = get_default_graph()
        if self._values is not None and not graph._scopes.is_eager:
            graph = graph_of(listed(self._values))
        scope = graph._scope_for(self.name)
        self._entered.append((graph, graph._scopes.name))
        graph._scopes.name = scope
        defaults.stacks.graphs.append(graph)
        return scope and scope + "/"

    def __exit__(self, *_: object) -> None:
        graph, outer = self._entered.pop()
        graph._scopes.name = outer
        graphs = defaults.stacks.graphs
        if graphs and graphs[-1] is graph:
            graphs.pop()
        else:
            defaults.leave(graphs, graph)


def op_scope(values: Any, name: str | None, default_name: str | None = None) -> name_scope:
    """Open a `name_scope`, with the arguments in their older order."""
    return name_scope(name, default_name, values)


def get_name_scope() -> str:
    return get_default_graph().get_name_scope()


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Make the ops created in a `with` block run after these; None clears the outer blocks'."""
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> AbstractContextManager[None]:
    """Set the device of the default graph's new ops in a `with` block; inner blocks prevail."""
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    """Place the default graph's new ops on the device of `op` during a `with` block."""
    return get_default_graph().colocate_with(op, ignore_existing)


def container(container_name: str) -> AbstractContextManager[str]:
    """Name the container for the default graph's new stateful ops during a `with` block."""
    return get_default_graph().container(container_name)


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Build outside every loop, branch and function, as variables are built, and unrecorded."""
    graph = get_default_graph()
    outside = graph._scopes.changed(is_eager=graph._is_eager, recorders=(), replica=None)
    with graph.control_dependencies(None), outside:
        yield


def add_to_collection(name: Any, value: Any) -> None:
    """Append any object to a list of the default graph, which `get_collection` reads back."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    """Append `value` to several collections of the default graph, once for each distinct name."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """Copy a collection of the default graph; `scope` is a regex for the start of items' names."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """Give the default graph's own list for a collection, where `get_collection` gives a copy."""
    return get_default_graph().get_collection_ref(key)


def get_all_collection_keys() -> list[str]:
    return get_default_graph().get_all_collection_keys()
