"""A graph that was built for a session, as an object whose functions are parts of it.

That is what `load_v2` makes of a session's SavedModel, and `tf.wrap_function` of a function.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from google.protobuf.message import Message

from jflow.client.session import Session
from jflow.eager.function import Arguments
from jflow.graph import nest, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.scopes import init_scope, name_scope
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.variables import collections_
from jflow.ops.variables.resource import ResourceVariable
from jflow.ops.variables.scope import get_variable_scope
from jflow.serialization import graph_util
from jflow.serialization.importer import import_graph_def
from jflow.serialization.nodes import node_name
from jflow.train.checkpoints.object_graph import Trackable
from jflow.train.saved_model import constants, loader
from jflow.train.saved_model.stored_functions import Signatures, StoredTrace

_TABLES = ("HashTableV2", "HashTable")


class _Lifted(Trackable):
    """Its variables are ordinary ones, which a tape can differentiate and an optimizer train."""

    def __init__(self, session: Session, assets: Mapping[str, str]) -> None:
        self.graph, ops = session.graph, session.graph.get_operations()
        self._graph_def = self.graph.as_graph_def()
        with self.graph.as_default():
            held = [op.outputs[0] for op in ops if op.type in VARIABLE_OPS]
            ready = session.run(list(map(_is_initialized, held)))
            values = session.run({x.name: _read(x) for x, is_set in zip(held, ready) if is_set})
            trained = {variable._variable.name for variable in collections_.trainable_variables()}
        self._names = list(values)
        with init_scope(), name_scope(None):
            self.variables = [
                ResourceVariable(value, name in trained, name=node_name(name))
                for name, value in values.items()
            ]
            self._bound = {name: constant(path) for name, path in assets.items()}
            self._bound |= {op.outputs[0].name: _table_like(op) for op in ops if op.type in _TABLES}
            self.initializer = self.prune(
                [], self.graph.get_collection(GraphKeys.TABLE_INITIALIZERS)
            )
            self.initializer()
        self.trainable_variables = [variable for variable in self.variables if variable.trainable]

    def prune(self, feeds: object, fetches: object, name: str | None = None) -> StoredTrace:
        """Make a function of the graph's tensors, or their names. A fetched op gives None."""
        fed, fetched = (nest.map_structure(self._element, each) for each in (feeds, fetches))
        inputs = nest.flatten(fed)
        keywords = sorted(fed) if isinstance(fed, Mapping) else [x.op.name for x in inputs]
        specs = {key: TensorSpec.from_tensor(x, key) for key, x in zip(keywords, inputs)}
        wanted = [x.name for x in nest.flatten(fetched) if x is not None]

        def build(tensors: list[Tensor]) -> Sequence[Tensor]:
            return self._build({x.name: tensor for x, tensor in zip(inputs, tensors)}, wanted)

        arguments: Arguments = (
            ((), {**specs}) if isinstance(fed, Mapping) else ((*specs.values(),), {})
        )
        return StoredTrace(arguments, nest.map_structure(_spec, fetched), build, keywords)

    def _element(self, item: object) -> Tensor | Operation | None:
        return None if item is None else self.graph.as_graph_element(item)

    def _build(self, feeds: dict[str, Tensor], fetches: list[str]) -> list[Tensor]:
        needed = self._needed(feeds, fetches)
        kinds, given = {node.name: node.op for node in needed.node}, dict(self._bound)
        for name, variable in zip(self._names, self.variables):
            if (kind := kinds.get(node_name(name))) is not None:
                given[name] = variable.handle if kind == "VarHandleOp" else variable.value()
        given = {name: x for name, x in (given | feeds).items() if node_name(name) in kinds}
        return [x for x in import_graph_def(needed, given, fetches) or () if isinstance(x, Tensor)]

    def _needed(self, feeds: Mapping[str, Tensor], fetches: list[str]) -> Message:
        """Leave out what only leads to a feed, since a function runs every effect that it has."""
        cut = graph_util.with_nodes(self._graph_def, self._graph_def.node)
        for node in cut.node:
            if (
                f"{node.name}:0" in feeds
                and len(self.graph.get_operation_by_name(node.name).outputs) == 1
            ):
                node.op, dtype = "Placeholder", feeds[f"{node.name}:0"].dtype
                node.ClearField("input")
                node.ClearField("attr")
                node.attr["dtype"].type = dtype.as_datatype_enum
        return graph_util.extract_sub_graph(cut, list(map(node_name, fetches)))


class LoadedGraph(_Lifted):
    def __init__(self, model: loader.SavedModelLoader, meta_graph: Message) -> None:
        session = Session(graph=Graph())
        try:
            model.load(session, meta_graph.meta_info_def.tags)
            super().__init__(session, loader.asset_feeds(meta_graph, model.export_dir, ""))
        finally:
            session.close()
        served = dict(meta_graph.signature_def)
        served.pop(constants.INIT_OP_SIGNATURE_KEY, None)
        dense = {key: names for key, each in served.items() if (names := _dense_names(each))}
        self.signatures = Signatures(
            {key: self.prune(fed, fetched) for key, (fed, fetched) in dense.items()}
        )


class WrappedFunction(_Lifted):
    """What `tf.wrap_function` gives. As in a session, it runs only what its results need."""

    def __init__(self, fn: Callable[..., object], signature: Sequence[object]) -> None:
        with Graph().as_default() as graph:
            get_variable_scope().set_use_resource(True)
            arguments = nest.map_structure(_placeholder, list(signature))
            self.structured_outputs = nest.map_structure(_as_fetch, fn(*arguments))
            variables = collections_.global_variables() + collections_.local_variables()
        self.inputs = [x for x in nest.flatten(arguments) if isinstance(x, Tensor)]
        self.outputs = [x for x in nest.flatten(self.structured_outputs) if isinstance(x, Tensor)]
        session = Session(graph=graph)
        try:
            session.run([variable.initializer for variable in variables])
            super().__init__(session, {})
        finally:
            session.close()
        self._whole = self.prune(self.inputs, self.structured_outputs)

    def __call__(self, *args: TensorLike, **kwargs: TensorLike) -> object:
        return self._whole(*nest.flatten(args), **kwargs)


def wrap_function(
    fn: Callable[..., object], signature: Sequence[object], name: str | None = None
) -> WrappedFunction:
    """Build `fn` once, in a graph of its own, with a placeholder for each `TensorSpec`."""
    return WrappedFunction(fn, signature)


def _placeholder(item: object) -> object:
    if not isinstance(item, TensorSpec):
        return item
    return raw.Placeholder(dtype=item.dtype, shape=item.shape, name=item.name)


def _as_fetch(result: object) -> Tensor | Operation | None:
    return result if isinstance(result, Operation | None) else raw.Identity(convert(result))


def _spec(fetch: object) -> TensorSpec | None:
    return TensorSpec(fetch.shape, fetch.dtype.base_dtype) if isinstance(fetch, Tensor) else None


def _is_initialized(handle: Tensor) -> Tensor:
    is_resource = handle.op.type == "VarHandleOp"
    return (raw.VarIsInitializedOp if is_resource else raw.IsVariableInitialized)(handle)


def _read(handle: Tensor) -> Tensor:
    is_resource = handle.op.type == "VarHandleOp"
    return raw.ReadVariableOp(handle, dtype=handle.op._attrs["dtype"]) if is_resource else handle


def _table_like(op: Operation) -> Tensor:
    """Make one table for all the functions, which another model's of the same name cannot see."""
    return raw.build(
        op.type, key_dtype=op._attrs["key_dtype"], value_dtype=op._attrs["value_dtype"]
    )


def _dense_names(signature: Message) -> list[dict[str, str]] | None:
    """Name the inputs and outputs, unless one is sparse."""
    sides = [
        {key: info.name for key, info in side.items()}
        for side in (signature.inputs, signature.outputs)
    ]
    return sides if all(name for side in sides for name in side.values()) else None
