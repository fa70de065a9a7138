"""`tf.saved_model.save`: an object's variables, the traces of its functions, and signatures."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from google.protobuf.message import Message

from jflow.eager.function import ConcreteFunction, Function
from jflow.formats import protos
from jflow.formats.checkpoints import store
from jflow.graph import nest, raw
from jflow.graph.eager import executing_eagerly
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.scopes import add_to_collection
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor
from jflow.layers.holder import Holder
from jflow.ops.basic import group
from jflow.ops.variables.resource import ResourceVariable
from jflow.ops.variables.variable import Variable
from jflow.platform import file_io, logging
from jflow.serialization import graph_io, meta_export
from jflow.serialization.nodes import Node, Port
from jflow.train.checkpoints import eager, object_graph, objects
from jflow.train.saved_model import constants, directory, function_defs, structures
from jflow.train.saved_model.stored_functions import RestoredFunction, Signatures, StoredTrace
from jflow.train.saved_model.stored_tables import StoredTable
from jflow.train.saver import Saver

_CALL = "StatefulPartitionedCall"
_CONTAINERS = {
    Signatures: "signature_map",
    Mapping: "trackable_dict_wrapper",
    list | tuple: "trackable_list_wrapper",
}


def save(obj: object, export_dir: str | os.PathLike[str], signatures: object = None) -> None:
    """Write what `obj` reaches. An older model stays until all of the new one is on the disk."""
    if not executing_eagerly():
        raise NotImplementedError(
            "tf.saved_model.save needs eager execution, outside any tf.function. To export a "
            "graph, use tf.saved_model.simple_save."
        )
    if not object_graph.is_trackable(obj):
        raise ValueError(
            f"tf.saved_model.save takes a tf.Module, Checkpoint or model, not {obj!r}."
        )
    export = Export(obj, signatures)
    saved_model = protos.SavedModel(saved_model_schema_version=constants.SAVED_MODEL_SCHEMA_VERSION)
    saved_model.meta_graphs.append(export.meta_graph())
    with directory.writing(export_dir) as folder:
        export.write_checkpoint(os.path.join(folder, directory.CHECKPOINT))
        path = os.path.join(folder, constants.SAVED_MODEL_FILENAME_PB)
        graph_io.write_message(saved_model, path, as_text=False)


def _as_function(item: object) -> Function | ConcreteFunction | None:
    if isinstance(item, StoredTrace):
        return item.concrete
    item = item._method if type(item).__name__ == "_Bound" else item  # type: ignore[attr-defined]
    return item if isinstance(item, Function | ConcreteFunction) else None


def _functions(item: object) -> dict[str, Function | ConcreteFunction]:
    """Find the functions among attributes or items, without running a property."""
    if isinstance(item, Mapping | list | tuple):
        members = dict(object_graph.members(item))
    else:
        methods = (
            n
            for kind in type(item).__mro__
            for n, v in vars(kind).items()
            if isinstance(v, Function)
        )
        members = {name: getattr(item, name) for name in methods} | vars(item)
    return {name: found for name in sorted(members) if (found := _as_function(members[name]))}


def _traces(function: Function | ConcreteFunction) -> Iterator[ConcreteFunction]:
    if isinstance(function, ConcreteFunction):
        yield function
        return
    if isinstance(function, RestoredFunction):
        function.trace_all()
    elif function.input_signature is not None:
        function.get_concrete_function()
    for trace in list(function._traces.values()):
        try:
            structures.encode(trace.structured_input_signature)
        except TypeError as error:
            logging.warning("A trace of %s is left out. %s", trace.name, error)
        else:
            yield trace


def _served(key: str, given: object) -> ConcreteFunction:
    """Wrap a function to take its tensors by name, and give a dictionary."""
    trace = _as_function(given)
    if isinstance(trace, Function) and trace.input_signature is not None:
        trace = trace.get_concrete_function()
    if not isinstance(trace, ConcreteFunction):
        raise ValueError(
            f"The signature {key} must be a tf.function that has an input_signature, or what "
            f"get_concrete_function gives, not {given!r}."
        )

    def signature_wrapper(**inputs: Tensor) -> object:
        results = trace(**inputs)
        if not isinstance(results, Mapping):
            listed = results if isinstance(results, Sequence) else [results]
            results = {f"output_{at}": result for at, result in enumerate(listed)}
        if not all(isinstance(result, Tensor) for result in results.values()):
            raise ValueError(
                f"The signature {key} must return a tensor, or a flat list or dictionary of them."
            )
        return results

    signature_wrapper.__name__ = trace.name
    specs = {
        name: TensorSpec.from_tensor(x, name) for name, x in zip(trace._input_names, trace.inputs)
    }
    return Function(signature_wrapper, autograph=False).get_concrete_function(**specs)


def _model_functions(model: object) -> dict[str, Function]:
    """Trace a Keras model's call for any size of batch, if it knows its inputs."""
    if not (isinstance(model, Holder) and getattr(model, "inputs", None)):
        return {}
    pairs = zip(model.inputs, model.input_names)  # type: ignore[attr-defined]
    specs = [TensorSpec([None, *x.shape[1:]], x.dtype, name) for x, name in pairs]

    def call(inputs: object, training: bool = False) -> object:
        options = {"training": training} if "training" in model._call_parameters else {}  # type: ignore[attr-defined]
        return model(inputs, **options)  # type: ignore[operator]

    def serve(*inputs: Tensor) -> dict[str, Tensor]:
        return dict(zip(model.output_names, nest.flatten(call(model._packed(list(inputs))))))  # type: ignore[attr-defined]

    function = Function(call, autograph=False)
    for training in (False, True):
        function.get_concrete_function(model._packed(specs), training)  # type: ignore[attr-defined]
    return {"__call__": function, "_default_save_signature": Function(serve, specs, False)}


class Export:
    """Attributes:
    graph, keyed: what the checkpoint holds. Its objects have the same numbers in the SavedModel.
    """

    def __init__(self, root: object, signatures: object) -> None:
        self._root, self._model_functions = root, _model_functions(root)
        if signatures is None:
            signatures = self._default_signatures()
        if not isinstance(signatures, Mapping):
            signatures = {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures}
        self._signatures = Signatures({key: _served(key, each) for key, each in signatures.items()})
        for item in object_graph.walk(root, self._children)[2]:  # Tracing may make variables.
            for function in self._functions(item).values():
                list(_traces(function))
        self.graph, self.keyed, self._objects = object_graph.walk(root, self._children)
        variables = [(at, x) for at, x in enumerate(self._objects) if isinstance(x, Variable)]
        self._numbers = {variable._variable.op: at for at, variable in variables}
        self._stored, self._library = protos.SavedObjectGraph(), protos.GraphDef().library
        self._names: dict[ConcreteFunction, str] = {}
        self._tables: dict[int, StoredTable] = {}

    def _default_signatures(self) -> object:
        """Serve what was loaded, a model's call, or the only function with an input_signature."""
        if isinstance(loaded := vars(self._root).get("signatures"), Signatures):
            return loaded
        if self._model_functions:
            return self._model_functions["_default_save_signature"]
        found = _functions(self._root).values()
        typed = [
            f for f in found if isinstance(f, ConcreteFunction) or f.input_signature is not None
        ]
        try:
            return _served("by default", *typed) if len(typed) == 1 else {}
        except ValueError:
            return {}

    def _functions(self, item: object) -> Mapping[str, Function | ConcreteFunction]:
        return _functions(item) | (self._model_functions if item is self._root else {})

    def _children(self, item: object) -> dict[str, object]:
        found = {k: x for k, x in object_graph.children(item).items() if not _as_function(x)}
        if isinstance(item, Variable | Mapping | list | tuple):
            return found
        for name, value in vars(item).items():
            if isinstance(value, dict | list) and _functions(value):
                found.setdefault(name, value)
        for name in ("variables", "trainable_variables") if isinstance(item, Holder) else ():
            found[name] = list(getattr(item, name))
        return found | {"signatures": self._signatures} if item is self._root else found

    def write_checkpoint(self, prefix: str) -> None:
        file_io.makedirs(os.path.dirname(prefix))
        with store.writing_as("tensorflow"):
            eager.save(objects.var_list(self.graph, self.keyed), prefix)

    def meta_graph(self) -> Message:
        numbers: dict[Function | ConcreteFunction, int] = {}
        for item, node in zip(self._objects, self.graph.nodes):
            stored = self._stored.nodes.add(
                children=node.children, slot_variables=node.slot_variables
            )
            self._describe(item, stored)
            for name, function in self._functions(item).items():
                number = numbers.setdefault(function, len(self._objects) + len(numbers))
                stored.children.add(node_id=number, local_name=name)
        for function, node in [(function, self._stored.nodes.add()) for function in numbers]:
            self._describe(function, node)
        meta_graph = self._serving_graph()
        meta_graph.object_graph_def.CopyFrom(self._stored)
        meta_graph.graph_def.library.CopyFrom(self._library)
        info = meta_graph.meta_info_def
        info.tags.append(constants.SERVING)
        info.stripped_op_list.CopyFrom(meta_export.stripped_op_list_for_graph(meta_graph.graph_def))
        return meta_graph

    def _describe(self, item: object, node: Message) -> None:
        if isinstance(item, Variable):
            variable = node.variable
            variable.name, variable.trainable = item._shared_name, item.trainable
            variable.dtype = item.dtype.base_dtype.as_datatype_enum
            variable.shape.CopyFrom(item.shape.as_proto())
        elif isinstance(item, ConcreteFunction):
            bare = node.bare_concrete_function
            bare.concrete_function_name = self._add(item)
            bare.argument_keywords.extend(item._input_names)
            is_ambiguous = item in self._signatures.values() and len(item.inputs) > 1
            bare.allowed_positional_arguments = 0 if is_ambiguous else len(item.inputs)
        elif isinstance(item, Function):
            node.function.concrete_functions.extend(names := list(map(self._add, _traces(item))))
            spec, given = node.function.function_spec, item.input_signature
            spec.fullargspec.CopyFrom(
                structures.describe_parameters(item._signature if names else None)
            )
            spec.input_signature.CopyFrom(structures.encode(given and tuple(given)))
        else:
            kinds = (name for kind, name in _CONTAINERS.items() if isinstance(item, kind))
            other = "optimizer" if node.slot_variables else "_generic_user_object"
            node.user_object.identifier = next(kinds, other)
            node.user_object.version.producer = node.user_object.version.min_consumer = 1

    def _add(self, trace: ConcreteFunction) -> str:
        if trace not in self._names:
            plain = "".join(
                filter(lambda letter: letter.isascii() and letter.isalnum(), trace.name)
            )
            name = self._names[trace] = f"__inference_{plain}_{len(self._names)}"
            stored = self._stored.concrete_functions[name]
            for captured in function_defs.write(self._library.function.add(), name, trace):
                stored.bound_inputs.append(self._number(captured, trace))
            results = nest.map_structure(_as_spec, trace.structured_outputs)
            stored.output_signature.CopyFrom(structures.encode(results))
            stored.canonicalized_input_signature.CopyFrom(
                structures.encode(trace.structured_input_signature)
            )
        return self._names[trace]

    def _add_table(self, captured: Operation) -> None:
        number = self._numbers[captured] = len(self._stored.nodes)
        self._tables[number], node = StoredTable(captured), self._stored.nodes.add()
        node.resource.SetInParent()
        for name, function in self._tables[number].functions().items():
            node.children.add(node_id=len(self._stored.nodes), local_name=name)
            self._describe(function, self._stored.nodes.add())

    def _number(self, captured: Operation, trace: ConcreteFunction) -> int:
        if captured not in self._numbers and captured.type not in VARIABLE_OPS:
            self._add_table(captured)
        if captured not in self._numbers:
            raise AssertionError(
                f"The tf.function {trace.name} uses the untracked variable '{captured.name}'. Make "
                "it an attribute of the saved object, or of anything that the object holds."
            )
        return self._numbers[captured]

    def _serving_graph(self) -> Message:
        """Build what a session needs: the variables, a Saver, and a call of each signature."""
        originals = {key: item for key, item in self.keyed.items() if isinstance(item, Variable)}
        with Graph().as_default():
            variables = {key: _declared(variable) for key, variable in originals.items()}
            saver = Saver(variables, allow_empty=True)
            fed = {key: _placeholders(key, trace) for key, trace in self._signatures.items()}
            handles = {at: table.create() for at, table in self._tables.items()}
            filled = group([table.fill(handles[at]) for at, table in self._tables.items()])
            add_to_collection(GraphKeys.TABLE_INITIALIZERS, filled)
            add_to_collection(constants.MAIN_OP_KEY, filled)
            meta_graph = meta_export.create_meta_graph_def(saver_def=saver.saver_def)
        numbers = (self._numbers[variable._variable.op] for variable in originals.values())
        handles |= {at: variable._variable for at, variable in zip(numbers, variables.values())}
        for at, (key, trace) in enumerate(self._signatures.items()):
            bound = self._stored.concrete_functions[self._names[trace]].bound_inputs
            inputs = [*fed[key].values(), *(handles[number] for number in bound)]
            call = _call(self._names[trace], inputs, trace.outputs, at)
            call.write(meta_graph.graph_def.node.add(), add_shapes=True)
            signature = meta_graph.signature_def[key]
            signature.method_name = constants.PREDICT_METHOD_NAME
            for name, x in fed[key].items():
                signature.inputs[name].CopyFrom(_tensor_info(x.name, x))
            for index, (name, x) in enumerate(sorted(trace.structured_outputs.items())):
                signature.outputs[name].CopyFrom(_tensor_info(f"{call.name}:{index}", x))
        return meta_graph


def _declared(variable: Variable) -> Variable:
    """Make a variable like this one in the default graph, whose value only a restore gives."""
    first = raw.Placeholder(dtype=variable.dtype.base_dtype, shape=variable.shape)
    options = {"name": variable._shared_name, "shape": variable.shape, "validate_shape": False}
    return ResourceVariable(first, variable.trainable, **options)


def _placeholders(key: str, trace: ConcreteFunction) -> dict[str, Tensor]:
    return {
        name: raw.Placeholder(dtype=x.dtype, shape=x.shape, name=f"{key}_{name}")
        for name, x in zip(trace._input_names, trace.inputs)
    }


def _call(function: str, inputs: list[Tensor], like: list[Tensor], number: int) -> Node:
    attrs = {
        "f": protos.NameAttrList(name=function),
        "Tin": tuple(x.dtype for x in inputs),
        "Tout": tuple(x.dtype.base_dtype for x in like),
    }
    name, shapes = f"{_CALL}_{number}" if number else _CALL, tuple(x._shape for x in like)
    return Node(name, _CALL, list(map(Port.of, inputs)), attrs, shapes=shapes)


def _as_spec(result: object) -> object:
    return TensorSpec(result.shape, result.dtype) if isinstance(result, Tensor) else result


def _tensor_info(name: str, like: Tensor) -> Message:
    dtype = like.dtype.base_dtype.as_datatype_enum
    return protos.TensorInfo(name=name, dtype=dtype, tensor_shape=like.shape.as_proto())
