"""A graph's collections as CollectionDef messages."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable, Sequence, Set
from typing import Any

from jflow.formats import protos
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.ops.variables.slice_info import in_scope, out_of_scope
from jflow.ops.variables.variable import Variable
from jflow.platform import logging
from jflow.serialization.nodes import node_name

CONTEXT_KEYS = (GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT)


@dataclasses.dataclass(frozen=True)
class _Form:
    """How the items of one collection are stored: as messages of the class `message()`."""

    message: Callable[[], Any]
    to_proto: Callable[..., Any]
    from_proto: Callable[..., Any]


_FORMS: dict[str, _Form] = {}


def register_proto_function(
    collection_name: str, proto_type: Any = None, to_proto: Any = None, from_proto: Any = None
) -> None:
    """Store a collection's items as messages. `proto_type` is a class, or its name in `protos`."""

    def message() -> Any:
        return getattr(protos, proto_type) if isinstance(proto_type, str) else proto_type

    _FORMS[collection_name] = _Form(message, to_proto, from_proto)


def own_proto(item: Any, export_scope: str | None = None) -> Any:
    return item.to_proto(export_scope=export_scope)


for _key in (*GraphKeys._VARIABLE_COLLECTIONS, GraphKeys.GLOBAL_STEP):
    register_proto_function(_key, "VariableDef", own_proto, Variable.from_proto)


def write(proto: Any, key: str, items: Sequence[Any], scope: str | None, keeps: Any) -> None:
    """Fill in a CollectionDef with the items in `scope` whose names pass `keeps`."""
    first = items[0]
    if key in _FORMS:
        messages = (_FORMS[key].to_proto(item, export_scope=scope) for item in items)
        proto.bytes_list.value.extend(m.SerializeToString() for m in messages if m is not None)
    elif hasattr(first, "graph") and hasattr(first, "name"):
        names = (item.name for item in items if keeps(item.name))
        proto.node_list.value.extend(out_of_scope(name, scope) for name in names)
    elif isinstance(first, str | bytes):
        proto.bytes_list.value.extend(i.encode() if isinstance(i, str) else i for i in items)
    elif isinstance(first, numbers.Integral):
        proto.int64_list.value.extend(items)
    elif isinstance(first, numbers.Real):
        proto.float_list.value.extend(items)
    else:
        proto.any_list.value.extend(items)


def add(meta_graph: Any, key: str, items: Sequence[Any], scope: str | None, keeps: Any) -> None:
    """Store one collection, or leave it out with a warning if its items have no stored form."""
    proto = protos.CollectionDef()
    try:
        write(proto, key, items, scope, keeps)
    except (AttributeError, TypeError, ValueError) as error:
        logging.warning("The meta graph leaves out the collection '%s': %s", key, error)
    else:
        if proto.WhichOneof("kind"):
            meta_graph.collection_def[key].CopyFrom(proto)


def drop_absent_ops(key: str, proto: Any, nodes: Set[str]) -> None:
    """Fit a CollectionDef to a graph that lacks jflow's own ops, as a SavedModel's does.

    A variable stays, since the Saver fills it: its own op, which does nothing, stands in for its
    initializer. A queue runner goes.
    """
    if key not in _FORMS or not proto.HasField("bytes_list"):
        return
    kept = []
    for data in proto.bytes_list.value:
        item = _parsed(key, data)
        if isinstance(item, protos.VariableDef) and node_name(item.initializer_name) not in nodes:
            item.initializer_name = node_name(item.variable_name)
            item.ClearField("initial_value_name")
            data = item.SerializeToString()
        if nodes >= set(map(node_name, getattr(item, "enqueue_op_name", ()))):
            kept.append(data)
    proto.bytes_list.value[:] = kept


def _parsed(key: str, data: bytes) -> Any:
    try:
        return _FORMS[key].message().FromString(data)
    except protos.DecodeError:
        raise ValueError(f"The meta graph's collection '{key}' is damaged.") from None


class Reader:
    """Adds stored collections to `graph`. A variable in several of them is one object."""

    def __init__(self, graph: Graph, scope: str | None) -> None:
        self._graph, self._scope = graph, scope
        self.variables: dict[str, Any] = {}

    def read(self, key: str, proto: Any) -> None:
        kind = proto.WhichOneof("kind")
        # The graph's regions say all that TensorFlow's control-flow contexts do.
        if kind is None or key in CONTEXT_KEYS:
            return
        for value in getattr(proto, kind).value:
            if kind == "node_list":
                value = self._graph.as_graph_element(in_scope(value, self._scope))
            elif kind == "bytes_list" and key in _FORMS:
                value = self._item(key, value)
            self._graph.add_to_collection(key, value)

    def _item(self, key: str, data: bytes) -> Any:
        form, message = _FORMS[key], _parsed(key, data)
        if not isinstance(message, protos.VariableDef):
            return form.from_proto(message, import_scope=self._scope)
        if message.variable_name not in self.variables:
            variable = form.from_proto(message, import_scope=self._scope)
            self.variables[message.variable_name] = variable
        variable = self.variables[message.variable_name]
        # Before TensorFlow 1.9 only the collection said that a variable is trainable.
        variable._trainable |= key == GraphKeys.TRAINABLE_VARIABLES
        return variable
