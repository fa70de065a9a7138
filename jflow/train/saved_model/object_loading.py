"""`tf.saved_model.load_v2`: a SavedModel as Python objects, with variables and functions."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from typing import cast

from google.protobuf.message import Message

from jflow.formats import tensor_proto
from jflow.formats.checkpoints import pieces, store
from jflow.graph import dtypes
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import init_scope, name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.ops.variables.resource import ResourceVariable
from jflow.ops.variables.variable import Variable
from jflow.serialization.library import Library
from jflow.train.checkpoints import object_graph
from jflow.train.checkpoints.object_graph import Trackable
from jflow.train.saved_model import graph_loading, loader, structures
from jflow.train.saved_model.stored_functions import RestoredFunction, Signatures, StoredTrace

_LONGEST_LIST = 1 << 20


class Callable(Trackable):
    def __call__(self, *args: object, **kwargs: object) -> object:
        return vars(self)["__call__"](*args, **kwargs)


def load_v2(export_dir: str | os.PathLike[str], tags: str | Iterable[str] | None = None) -> object:
    """Give the saved object. That of a SavedModel from a session has `signatures` and `prune`."""
    model = loader.SavedModelLoader(os.fsdecode(export_dir))
    listed = [sorted(each.meta_info_def.tags) for each in model.saved_model.meta_graphs]
    wanted = None if tags is None else sorted({tags} if isinstance(tags, str) else set(tags))
    if (len(listed) > 1) if wanted is None else (wanted not in listed):
        raise ValueError(
            f"tags must be one of {listed} for the SavedModel {model.export_dir}, not {tags}."
        )
    meta_graph = model.saved_model.meta_graphs[0 if wanted is None else listed.index(wanted)]
    with init_scope(), name_scope(None):
        if meta_graph.object_graph_def.nodes:
            root = _Objects(model, meta_graph).root
        else:
            root = graph_loading.LoadedGraph(model, meta_graph)
    info = meta_graph.meta_info_def
    vars(root).update(
        tensorflow_version=info.tensorflow_version,
        tensorflow_git_version=info.tensorflow_git_version,
    )
    return root


class _Objects:
    """Makes an object for each node of a SavedObjectGraph, and then joins them."""

    def __init__(self, model: loader.SavedModelLoader, meta_graph: Message) -> None:
        self._meta_graph, self._graph = meta_graph, meta_graph.object_graph_def
        self._library = Library(meta_graph.graph_def)
        self._assets = list(loader.asset_feeds(meta_graph, model.export_dir, "").values())
        self._reader = store.open_checkpoint(model.variables_path)
        self._saved = object_graph.read(self._reader)
        nodes = self._graph.nodes
        with pieces.reading(model.export_dir):
            numbers = [edge.node_id for node in nodes for edge in node.children]
            numbers += [
                n for each in self._graph.concrete_functions.values() for n in each.bound_inputs
            ]
            if self._saved is None or not all(0 <= number < len(nodes) for number in numbers):
                raise ValueError("its object graph refers to an object that it lacks")
            self._objects = [self._make(at, node) for at, node in enumerate(nodes)]
            for item, node in zip(self._objects, nodes):
                for edge in node.children:
                    _attach(item, edge.local_name, self._objects[edge.node_id])
        resources = [vars(x) for x, node in zip(self._objects, nodes) if node.HasField("resource")]
        for resource in resources:
            resource["resource_handle"] = resource["_create_resource"]()
        for resource in resources:
            resource["_initialize"]()
        self.root = self._objects[0]

    def _make(self, number: int, node: Message) -> object:
        match node.WhichOneof("kind"):
            case "variable":
                return self._variable(number, node.variable)
            case "function":
                spec = node.function.function_spec
                traces = list(map(self._trace, node.function.concrete_functions))
                specs = cast(Sequence[object] | None, structures.decode(spec.input_signature))
                return RestoredFunction(traces, structures.read_parameters(spec), specs)
            case "bare_concrete_function":
                bare = node.bare_concrete_function
                return self._trace(bare.concrete_function_name, bare.argument_keywords)
            case "constant":
                return constant(tensor_proto.make_ndarray(self._constants[node.constant.operation]))
            case "asset":
                asset = Trackable()
                asset.asset_path = constant(self._assets[node.asset.asset_file_def_index])  # type: ignore[attr-defined]
                return asset
            case "resource" if (
                number < len(self._saved.nodes) and self._saved.nodes[number].attributes
            ):
                raise NotImplementedError(
                    "jflow's tf.saved_model.load_v2 cannot restore a mutable table. "
                    "Use tf.saved_model.load in a session."
                )
        match node.user_object.identifier:
            case "trackable_list_wrapper" | "trackable_tuple_wrapper":
                return []
            case "trackable_dict_wrapper":
                return {}
            case "signature_map":
                return Signatures({})
        return (
            Callable()
            if any(edge.local_name == "__call__" for edge in node.children)
            else Trackable()
        )

    @functools.cached_property
    def _constants(self) -> dict[str, Message]:
        nodes = self._meta_graph.graph_def.node
        return {node.name: node.attr["value"].tensor for node in nodes if node.op == "Const"}

    def _variable(self, number: int, stored: Message) -> Variable:
        value = self._reader.get_tensor(self._saved.nodes[number].attributes[0].checkpoint_key)
        first, shape = (
            constant(value, dtypes.as_dtype(stored.dtype)),
            tensor_proto.read_shape(stored.shape),
        )
        return ResourceVariable(
            first, stored.trainable, name=stored.name or None, shape=TensorShape(shape)
        )

    def _trace(self, name: str, keywords: Sequence[str] = ()) -> StoredTrace:
        stored = self._graph.concrete_functions[name]

        def build(inputs: list[Tensor]) -> Sequence[Tensor]:
            captured = [_captured(self._objects[number]) for number in stored.bound_inputs]
            return self._library.call(name, [*inputs, *captured])

        arguments = structures.decode(stored.canonicalized_input_signature)
        return StoredTrace(arguments, structures.decode(stored.output_signature), build, keywords)  # type: ignore[arg-type]


def _captured(item: object) -> Tensor:
    if isinstance(item, ResourceVariable):
        return item.handle
    return convert(vars(item).get("resource_handle", vars(item).get("asset_path", item)))


def _attach(parent: object, name: str, child: object) -> None:
    if isinstance(parent, list):
        if not 0 <= (index := int(name)) < _LONGEST_LIST:
            raise ValueError(f"a list claims an item number {index}")
        parent += [None] * (index + 1 - len(parent))
        parent[index] = child
    elif isinstance(parent, dict):
        parent[name] = child
    elif isinstance(parent, Signatures):
        parent._functions[name] = child
    elif isinstance(parent, Trackable):
        vars(parent)[name] = child
