"""Grappler's `OptimizeGraph`, and a FunctionDef as a graph, which converters ask for."""

from __future__ import annotations

from collections.abc import Sequence

from jflow.formats import protos
from jflow.graph import dtypes, raw, static
from jflow.graph.graph import Graph
from jflow.graph.protobuf import Message
from jflow.graph.shapes import Shape, to_shape
from jflow.serialization.graph_util import constant_node, extract_sub_graph, with_nodes
from jflow.serialization.importer import import_graph_def
from jflow.serialization.nodes import node_name


def optimize_graph(
    config_proto: Message,
    metagraph: Message,
    verbose: bool = True,
    graph_id: bytes = b"graph_to_optimize",
    cluster: object = None,
) -> Message:
    """Inline functions, fold small constants, and keep what the collection `train_op` needs."""
    if not isinstance(config_proto, protos.ConfigProto):
        raise TypeError(f"OptimizeGraph needs a ConfigProto, not {type(config_proto).__name__}.")
    options, graph_def = config_proto.graph_options.rewrite_options, metagraph.graph_def
    with Graph().as_default() as graph:
        import_graph_def(graph_def, name="")
    if graph_def.library.function:
        graph_def = graph.as_graph_def()
    is_off = options.disable_meta_optimizer or options.constant_folding == options.OFF
    folds = "constfold" in options.optimizers if options.optimizers else not is_off
    nodes = [_folded(graph, node) for node in graph_def.node] if folds else graph_def.node
    wanted = metagraph.collection_def.get("train_op")
    kept = list(map(node_name, wanted.node_list.value)) if wanted else []
    result = with_nodes(graph_def, nodes)
    return extract_sub_graph(result, kept) if kept else result


def _folded(graph: Graph, node: Message) -> Message:
    op = graph._ops.get(node.name)
    if op is None or op.type == "Const" or len(op.outputs) != 1 or op._region is not None:
        return node
    if op.control_inputs or (value := static.fold(op.outputs[0])) is None:
        return node
    return constant_node(node.name, value, op.outputs[0].dtype)


def function_def_to_graph(fdef: Message, input_shapes: Sequence[Shape] | None = None) -> Graph:
    """Give a graph that has the function's body, with its `inputs` and `outputs`."""
    declared = fdef.signature.input_arg
    shapes = [None] * len(declared) if input_shapes is None else input_shapes
    if len(shapes) != len(declared):
        raise ValueError(f"{fdef.signature.name} has {len(declared)} inputs, not {len(shapes)}.")
    caller = protos.GraphDef(library={"function": [fdef]})
    names = [argument.name for argument in declared]
    with Graph().as_default() as graph:
        inputs = [
            raw.Placeholder(dtype=dtypes.as_dtype(x.type), shape=to_shape(shape), name=x.name)
            for x, shape in zip(declared, shapes)
        ]
        caller.node.extend(tensor.op.node_def for tensor in inputs)
        call = caller.node.add(name="call", op=fdef.signature.name, input=names)
        results = [f"{call.name}:{index}" for index in range(len(fdef.signature.output_arg))]
        outputs = import_graph_def(caller, dict(zip(names, inputs)), results, fdef.signature.name)
    vars(graph).update(name=fdef.signature.name, inputs=inputs, outputs=outputs)
    return graph
