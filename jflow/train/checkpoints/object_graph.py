"""The graph of Python objects that a `tf.train.Checkpoint` stores, and the keys that it gives.

A variable's key is the shortest path of attribute names from the root. The graph is stored too, so
that a restore can follow any path, not only that one.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jflow.formats import protos
from jflow.formats.checkpoints import pieces, store
from jflow.formats.checkpoints.reader import CheckpointReader
from jflow.graph.defaults import get_default_graph
from jflow.graph.shapes import TensorShape
from jflow.layers.holder import Holder
from jflow.layers.tracking import Tracker, tracked_attributes
from jflow.ops.variables.variable import Variable

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
PENDING = "_pending_restoration"
_VALUE = "VARIABLE_VALUE"
_CONFIG = "OBJECT_CONFIG_JSON"
_CONTAINERS = (list, tuple, Mapping)
_PLAIN = {type(None), bool, int, float, str}
_BOOKKEEPING = {
    "_inbound_nodes",
    "_losses",
    "_non_trainable_weights",
    "_outbound_nodes",
    "_trainable_weights",
    "_updates",
}


class Trackable(Tracker):
    """An object whose attributes a checkpoint follows."""

    def __setattr__(self, name: str, value: object) -> None:
        # TensorFlow Probability assigns to a read-only `shape` what it already is.
        if isinstance(value, TensorShape) and repr(getattr(self, name, None)) == repr(value):
            return
        super().__setattr__(name, value)
        if (pending := vars(self).get(PENDING)) and _holds_state(value):
            pending.advance()


class List(list[object]):
    """A checkpoint follows any list. TensorFlow once needed this one."""


class Dictionary(dict[str, object]):
    """Likewise for a mapping."""


class State(NamedTuple):
    """What an object other than a variable saves, such as a table's entries."""

    owner: object
    attribute: str

    def saveable(self, key: str) -> object:
        return _saveable_factories(self.owner)[self.attribute](name=key)


def _saveable_factories(item: object) -> dict[str, Callable[..., object]]:
    gather = getattr(type(item), "_gather_saveables_for_checkpoint", None)
    return {} if gather is None else gather(item)


def _states(item: object) -> dict[str, Variable | State]:
    if isinstance(item, Variable):
        return {_VALUE: item}
    return {attribute: State(item, attribute) for attribute in _saveable_factories(item)}


def _is_optimizer(item: Any) -> bool:
    return hasattr(type(item), "get_slot_names")


def _slot(optimizer: Any, variable: object, name: str) -> Variable | None:
    try:
        return optimizer.get_slot(variable, name) if isinstance(variable, Variable) else None
    except KeyError:  # This is how a Keras optimizer says that it has none.
        return None


def is_trackable(item: Any) -> bool:
    """Layers, cells and templates are known by their `trainable_variables` property."""
    if isinstance(item, Variable | Trackable) or _is_optimizer(item):
        return True
    if hasattr(type(item), "_gather_saveables_for_checkpoint"):
        return True
    return isinstance(getattr(type(item), "trainable_variables", None), property)


def members(container: Any) -> list[tuple[str, Any]]:
    if isinstance(container, Mapping):
        return sorted((key, item) for key, item in container.items() if isinstance(key, str))
    return list(zip(getattr(container, "_fields", map(str, range(len(container)))), container))


def _holds_state(item: Any) -> bool:
    if type(item) in _PLAIN:
        return False
    if isinstance(item, _CONTAINERS):
        return any(_holds_state(member) for _, member in members(item))
    return is_trackable(item)


def children(item: Any) -> dict[str, Any]:
    """Name what `item` depends on, as TensorFlow would."""
    if isinstance(item, Variable):
        return {}
    if isinstance(item, _CONTAINERS):
        return {name: member for name, member in members(item) if _holds_state(member)}
    if hasattr(type(item), "_checkpoint_children"):
        return item._checkpoint_children()
    if _is_optimizer(item):
        own = getattr(item, "_non_slot_dict", {}).items()
        return dict(sorted((name, v) for (name, graph), v in own if graph is get_default_graph()))
    attributes = {
        name: value for name, value in tracked_attributes(item).items() if _holds_state(value)
    }
    if isinstance(item, Trackable):
        return attributes
    if hasattr(type(item), "global_variables"):  # A template.
        scope = item.variable_scope.name + "/" if item.global_variables else ""
        return {v.op.name.removeprefix(scope): v for v in item.global_variables}
    return _layer_children(item, attributes)


def _layer_children(layer: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Give a layer's weights by the names that `add_weight` was given, then its attributes."""
    named: dict[str, Any] = {}
    own = [*attributes.get("_trainable_weights", ()), *attributes.get("_non_trainable_weights", ())]
    # A cell also lists the weights of the cells within it.
    inner = layer._family(uncounted=True)[1:] if own and isinstance(layer, Holder) else []
    theirs = {id(weight) for sublayer in inner for weight in sublayer.weights}
    for weight in own:
        if id(weight) not in theirs:
            _add_weight(named, layer, weight)
    for name, value in attributes.items():
        if name == "_cells":
            named |= {f"cell-{index}": cell for index, cell in enumerate(value)}
        elif name == "_layers" and hasattr(layer, "_wiring"):
            named |= _model_layers(layer)
        elif name not in _BOOKKEEPING:
            named.setdefault("cell" if name == "_cell" else name, value)
    return named


def _model_layers(model: Any) -> dict[str, object]:
    """Name the layers of a functional or Sequential model, which count its input as one."""
    named, layers, with_weights = {}, list(model._layers), 0
    is_stacked = model._is_graph_network and hasattr(model, "add")
    if is_stacked:
        layers.insert(0, model.inputs[0]._keras_history.layer)
    for index, layer in enumerate(layers):
        if model._is_graph_network and layer.weights:
            named[f"layer_with_weights-{with_weights}"] = layer
            with_weights += 1
        named[f"layer-{index}"] = layer
    return named


def _add_weight(named: dict[str, Any], layer: Any, weight: Any) -> None:
    full = weight.name.removesuffix(":0")
    scope = getattr(getattr(layer, "_scope", None), "name", "")
    name = full[len(scope) + 1 :] if full.startswith(scope + "/") else full.rpartition("/")[2]
    name = getattr(weight, "_name_in_layer", None) or name  # The graph may have added a number.
    named[full if name in named else name] = weight


def _escape(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def describe(root: Any) -> tuple[Any, dict[str, Variable | State]]:
    """Give the TrackableObjectGraph of everything that `root` reaches, and what each key holds."""
    return walk(root, children)[:2]


def walk(
    root: object, children: Callable[[object], dict[str, object]]
) -> tuple[Any, dict[str, Variable | State], list[object]]:
    """Do as `describe` with any rule for what an object reaches, and give the objects too."""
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
                slot = _slot(optimizer, variable, name)
                if slot is not None:
                    slot_id = number(slot, f"{owner_path}/.OPTIMIZER_SLOT/{path}/{_escape(name)}")
                    graph.nodes[index].slot_variables.add(
                        original_variable_node_id=owner,
                        slot_name=name,
                        slot_variable_node_id=slot_id,
                    )
    keyed = {}
    for node, (path, item) in zip(graph.nodes, found):
        for attribute, state in _states(item).items():
            key = f"{path}/.ATTRIBUTES/{_escape(attribute)}"
            full_name = state._shared_name if isinstance(state, Variable) else None
            node.attributes.add(name=attribute, full_name=full_name, checkpoint_key=key)
            keyed[key] = state
    return graph, keyed, [item for _, item in found]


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
    return [a for node in graph.nodes for a in node.attributes if a.name != _CONFIG]


def keys_by_variable_name(checkpoint_path: Any) -> dict[str, str]:
    graph = read(store.open_checkpoint(checkpoint_path))
    return {} if graph is None else {a.full_name: a.checkpoint_key for a in stored_values(graph)}


def as_var_list(keyed: Mapping[str, Variable | State]) -> dict[str, object]:
    return {key: s.saveable(key) if isinstance(s, State) else s for key, s in keyed.items()}


class Matching:
    """A walk of the stored graph and the live one together, which can go on as the live one grows.

    Attributes:
      paired: the live object for each number of a stored node.
    """

    def __init__(self, root: object, graph: Any) -> None:
        self.paired: dict[int, Any] = {}
        self._nodes, self._wanted = graph.nodes, _leading_to_values(graph)
        self._seen: set[int] = set()
        self._found: dict[str, Variable | State] = {}
        self._open: list[int] = []
        self._slots = [(at, e) for at, node in enumerate(graph.nodes) for e in node.slot_variables]
        self._pair(0, root)

    @property
    def is_complete(self) -> bool:
        return not (self._open or self._slots)

    def objects(self) -> list[object]:
        return list(self.paired.values())

    def _pair(self, index: int, item: object) -> None:
        self.paired[index] = item
        self._seen.add(id(item))
        self._open.append(index)
        states = _states(item)
        for attribute in self._nodes[index].attributes:
            if attribute.name in states:
                self._found[attribute.checkpoint_key] = states[attribute.name]

    def _missing(self, index: int) -> list[Any]:
        edges = self._nodes[index].children
        return [e for e in edges if e.node_id in self._wanted and e.node_id not in self.paired]

    def advance(self) -> dict[str, Variable | State]:
        """Give the keys that have something to fill since the last call."""
        for index in self._open:  # It grows, which makes the search breadth-first.
            live = children(self.paired[index])
            if "layer-0" in live:  # jflow's first release stored a model's layers as this list.
                live["_layers"] = getattr(self.paired[index], "_layers", None)
            for edge in self._missing(index):
                child = live.get(edge.local_name)
                is_free = edge.node_id not in self.paired and id(child) not in self._seen
                if child is not None and is_free:
                    self._pair(edge.node_id, child)
        for index, edge in self._slots:
            optimizer, owner = map(self.paired.get, (index, edge.original_variable_node_id))
            if _is_optimizer(optimizer):
                slot = _slot(optimizer, owner, edge.slot_name)
                if slot is not None:
                    self._pair(edge.slot_variable_node_id, slot)
        self._slots = [s for s in self._slots if s[1].slot_variable_node_id not in self.paired]
        self._open = list(filter(self._missing, self._open))
        found, self._found = self._found, {}
        return found


def _leading_to_values(graph: Any) -> set[int]:
    parents, pending = collections.defaultdict(list), []
    for index, node in enumerate(graph.nodes):
        for edge in node.children:
            parents[edge.node_id].append(index)
        if node.slot_variables or any(each.name != _CONFIG for each in node.attributes):
            pending.append(index)
    found = set(pending)
    while pending:
        pending += (new := set(parents[pending.pop()]) - found)
        found |= new
    return found
