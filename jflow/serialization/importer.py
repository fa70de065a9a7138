"""`tf.import_graph_def`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jflow.formats import protos
from jflow.graph import collector, signatures
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.scopes import name_scope
from jflow.platform import logging
from jflow.serialization import foreign
from jflow.serialization.library import Library
from jflow.serialization.nodes import Node, Port, node_name
from jflow.serialization.raising import Raising


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[Any, Any] | None = None,
    return_elements: Any = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Add the nodes of `graph_def` to the default graph, under the scope `name` or "import".

    An op that jflow lacks gives a warning here, and an error only in a run that needs it.

    >>> with tf.Graph().as_default() as stored:
    ...     y = tf.square(tf.placeholder(tf.float32, name="x"), name="y")
    >>> (y,) = tf.import_graph_def(stored.as_graph_def(), {"x:0": 3.0}, ["y:0"])
    >>> tf.Session().run(y)
    np.float32(9.0)
    """
    graph_def = _as_graph_def(graph_def)
    if not isinstance(input_map or {}, Mapping) or not all(map(_is_text, input_map or ())):
        raise TypeError("input_map must be a dictionary from names to tensors.")
    if return_elements is not None:
        return_elements = list(return_elements)
        if not all(map(_is_text, return_elements)):
            raise TypeError("return_elements must be a list of names.")
    with collector.paused():
        library = Library(graph_def)
        nodes = library.read(_without_new_defaults(graph_def, producer_op_list).node)
        library.upgrade(nodes)
        mapping = {_text(key): value for key, value in (input_map or {}).items()}
        with name_scope(name, "import", list(mapping.values())) as prefix:
            graph = get_default_graph()
            start = graph.version
            built = library.build(nodes, _bind(nodes, mapping), prefix)
    if missing := foreign.missing(graph.get_operations()[start:]):
        logging.warning(
            "jflow has no kernel for these ops of the imported graph: %s. Only a run that needs "
            "one will fail; feeding its outputs avoids that.",
            ", ".join(missing),
        )
    if return_elements is None:
        return None
    return [_element(built, _text(element)) for element in return_elements]


def _is_text(value: Any) -> bool:
    return isinstance(value, str | bytes)


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _as_graph_def(given: Any) -> Any:
    if isinstance(given, protos.GraphDef):
        return given
    if getattr(getattr(given, "DESCRIPTOR", None), "name", None) != "GraphDef":
        raise TypeError(f"graph_def must be a GraphDef proto, not a {type(given).__name__}.")
    return protos.GraphDef.FromString(given.SerializeToString())


def _without_new_defaults(graph_def: Any, producer_op_list: Any) -> Any:
    """Drop the attributes that a later release added, where they have its defaults."""
    defaults: dict[str, dict[str, Any]] = {}
    for op in getattr(producer_op_list, "op", ()):
        known = None if foreign.is_unknown(op.name) else signatures.signature(op.name).attributes
        if known is not None and (new := [a for a in op.attr if a.name not in known]):
            defaults[op.name] = {attribute.name: attribute.default_value for attribute in new}
    if not defaults:
        return graph_def
    copy = protos.GraphDef(node=graph_def.node)
    for node in copy.node:
        for name, value in defaults.get(node.op, {}).items():
            if name in node.attr and node.attr[name] == value:
                del node.attr[name]
    return copy


def _bind(nodes: Mapping[str, Node], mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Point the inputs that `mapping` names at new names, and give what each of those is."""
    keys = {key if key.startswith("^") else Port.parse(key): key for key in mapping}
    used: set[Any] = set()
    for node in nodes.values() if keys else ():
        edges = [*node.inputs, *(f"^{name}" for name in node.controls)]
        used.update(edges)
        node.inputs = [Port(f"${keys[p]}") if p in keys else p for p in node.inputs]
        node.controls = [f"$^{name}" if f"^{name}" in keys else name for name in node.controls]
    absent = [key for edge, key in keys.items() if edge not in used and node_name(key) not in nodes]
    if absent:
        raise ValueError(
            f"Attempted to map inputs that were not found in graph_def: [{', '.join(absent)}]"
        )
    return {f"${k}": v if k.startswith("^") else convert(v) for k, v in mapping.items()}


def _element(built: Raising, name: str) -> Any:
    port = Port.parse(name)
    if port.node not in built.outputs or (
        ":" in name and port.output >= len(built.outputs[port.node])
    ):
        raise ValueError(f"Requested return element '{name}' not found in graph_def.")
    if ":" in name:
        return built.outputs.get(f"${name}", built.outputs[port.node][port.output :])[0]
    return built.ops.get(name) or built.outputs[name][0].op
