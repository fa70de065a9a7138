"""The graph of Python objects that a `tf.train.Checkpoint` stores, and the keys that it gives.

A variable's key is the shortest path of attribute names from the root. The graph is stored too, so
that a restore can follow any path, not only that one.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from jflow._src.formats import protos
from jflow._src.formats.checkpoints import pieces, store
from jflow._src.formats.checkpoints.reader import CheckpointReader
from jflow._src.graph.defaults import get_default_graph
from jflow._src.layers.holder import Holder
from jflow._src.ops.variables.variable import Variable

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "VARIABLE_VALUE"
_CONTAINERS = (list, tuple, Mapping)
_BOOKKEEPING = {
    "_inbound_nodes",
    "_losses",
    "_non_trainable_weights",
    "_trainable_weights",
    "_updates",
}


class Trackable:
    """An object whose attributes a checkpoint follows."""


def _is_optimizer(item: Any) -> bool:
    return hasattr(type(item), "get_slot_names")


def is_trackable(item: Any) -> bool:
    """Layers, cells and templates are known by their `trainable_variables` property."""
    if isinstance(item, Variable | Trackable) or _is_optimizer(item):
        return True
    return isinstance(getattr(type(item), "trainable_variables", None), property)


def _members(container: Any) -> list[tuple[str, Any]]:
    if isinstance(container, Mapping):
        return sorted((key, item) for key, item in container.items() if isinstance(key, str))
    return list(zip(getattr(container, "_fields", map(str, range(len(container)))), container))


def _holds_state(item: Any) -> bool:
    if isinstance(item, _CONTAINERS):
        return any(_holds_state(member) for _, member in _members(item))
    return is_trackable(item)


def children(item: Any) -> dict[str, Any]:
    """Name what `item` depends on, as TensorFlow would."""
    if isinstance(item, Variable):
        return {}
    if isinstance(item, _CONTAINERS):
        return {name: member for name, member in _members(item) if _holds_state(member)}
    if _is_optimizer(item):
        own = getattr(item, "_non_slot_dict", {}).items()
        return dict(sorted((name, v) for (name, graph), v in own if graph is get_default_graph()))
    attributes = {name: value for name, value in vars(item).items() if _holds_state(value)}
    if isinstance(item, Trackable):
        return attributes
    if hasattr(type(item), "global_variables"):  # A template.
        scope = item.variable_scope.name + "/" if item.global_variables else ""
        return {v.op.name.removeprefix(scope): v for v in item.global_variables}
    return _layer_children(item, attributes)


def _layer_children(layer: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Give a layer's weights by the names that `add_weight` was given, then its attributes."""
    named: dict[str, Any] = {}
    # A cell also lists the weights of the cells within it.
    inner = layer._family()[1:] if isinstance(layer, Holder) else []
    theirs = {id(weight) for sublayer in inner for weight in sublayer.weights}
    own = [*attributes.get("_trainable_weights", ()), *attributes.get("_non_trainable_weights", ())]
    for weight in own:
        if id(weight) not in theirs:
            _add_weight(named, layer, weight)
    for name, value in attributes.items():
        if name == "_cells":
            named |= {f"cell-{index}": cell for index, cell in enumerate(value)}
        elif name not in _BOOKKEEPING:
            named.setdefault("cell" if name == "_cell" else name, value)
    return named


def _add_weight(named: dict[str, Any], layer: Any, weight: Any) -> None:
    full = weight.name.removesuffix(":0")
    scope = getattr(getattr(layer, "_scope", None), "name", "")
    name = full[len(scope) + 1 :] if full.startswith(scope + "/") else full.rpartition("/")[2]
    named[full if name in named else name] = weight


def _escape(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def describe(root: Any) -> tuple[Any, dict[str, Variable]]:
    """Give the TrackableObjectGraph of everything that `root` reaches, and each variable's key."""
    graph = protos.TrackableObjectGraph()
    found: list[tuple[str, Any]] = []
    numbers: dict[int, int] = {}

    def number(item: Any, path: str) -> int:
        if id(item) not in numbers:
            numbers[id(item)] = len(found)
            found.append((path, item))
            graph.nodes.add()
        return numbers[id(item)]

    number(root, "")
    for index, (path, item) in enumerate(found):  # It grows, which makes the search breadth-first.
        for name, child in children(item).items():
            child_id = number(child, f"{path}/{_escape(name)}".lstrip("/"))
            graph.nodes[index].children.add(node_id=child_id, local_name=name)
    for index, (path, optimizer) in enumerate(reached := found.copy()):
        for name in optimizer.get_slot_names() if _is_optimizer(optimizer) else ():
            for owner, (owner_path, variable) in enumerate(reached):
                slot = (
                    optimizer.get_slot(variable, name) if isinstance(variable, Variable) else None
                )
                if slot is not None:
                    slot_id = number(slot, f"{owner_path}/.OPTIMIZER_SLOT/{path}/{_escape(name)}")
                    graph.nodes[index].slot_variables.add(
                        original_variable_node_id=owner,
                        slot_name=name,
                        slot_variable_node_id=slot_id,
                    )
    variables = {}
    for node, (path, item) in zip(graph.nodes, found):
        if isinstance(item, Variable):
            key = f"{path}/.ATTRIBUTES/{_VALUE}"
            node.attributes.add(name=_VALUE, full_name=item._shared_name, checkpoint_key=key)
            variables[key] = item
    return graph, variables


def read(reader: CheckpointReader) -> Any:
    """Give the stored TrackableObjectGraph, or None for a checkpoint that a Saver wrote."""
    if not reader.has_tensor(GRAPH_KEY):
        return None
    with pieces.reading(reader.prefix):
        graph = protos.TrackableObjectGraph.FromString(reader.get_tensor(GRAPH_KEY))
        ids = [0, *(child.node_id for node in graph.nodes for child in node.children)]
        ids += [slot.slot_variable_node_id for node in graph.nodes for slot in node.slot_variables]
        if min(ids) < 0 or max(ids) >= len(graph.nodes):
            raise ValueError("its object graph refers to an object that it lacks")
    return graph


def stored_values(graph: Any) -> list[Any]:
    return [a for node in graph.nodes for a in node.attributes if a.name == _VALUE]


def keys_by_variable_name(checkpoint_path: Any) -> dict[str, str]:
    graph = read(store.open_checkpoint(checkpoint_path))
    return {} if graph is None else {a.full_name: a.checkpoint_key for a in stored_values(graph)}


def match(root: Any, graph: Any) -> dict[str, Variable]:
    """Walk the stored graph and the live one together, and pair keys with variables."""
    paired, seen, pending = {0: root}, {id(root)}, collections.deque([0])
    while pending:
        index = pending.popleft()
        live = children(paired[index])
        for edge in graph.nodes[index].children:
            child = live.get(edge.local_name)
            if child is not None and edge.node_id not in paired and id(child) not in seen:
                paired[edge.node_id] = child
                seen.add(id(child))
                pending.append(edge.node_id)
    for index, optimizer in list(paired.items()):
        for edge in graph.nodes[index].slot_variables if _is_optimizer(optimizer) else ():
            owner = paired.get(edge.original_variable_node_id)
            if isinstance(owner, Variable):
                paired[edge.slot_variable_node_id] = optimizer.get_slot(owner, edge.slot_name)
    return {
        attribute.checkpoint_key: item
        for index, item in paired.items()
        for attribute in graph.nodes[index].attributes
        if attribute.name == _VALUE and isinstance(item, Variable)
    }
