"""`tf.graph_util`: functions from one GraphDef to another."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from jflow.formats import protos
from jflow.graph import dtypes
from jflow.graph.graph import Graph
from jflow.graph.shapes import TensorShape
from jflow.serialization.nodes import Node, Port, node_name

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_PASSING = ("Identity", "Enter", "Switch", "RefIdentity", "RefEnter", "RefSwitch")


def with_nodes(graph_def: Any, nodes: Iterable[Any]) -> Any:
    """Make a GraphDef like `graph_def`, but of `nodes`."""
    return protos.GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)


def _colocated(node: Any) -> list[str]:
    groups = node.attr["_class"].list.s if "_class" in node.attr else ()
    return [group.decode().removeprefix("loc:@") for group in groups]


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """Keep only the nodes that `dest_nodes` need, in their order."""
    if not isinstance(graph_def, protos.GraphDef):
        raise TypeError("graph_def must be a GraphDef proto. Pass graph.as_graph_def().")
    if isinstance(dest_nodes, str):
        raise TypeError(f"dest_nodes must be a list. Write ['{dest_nodes}'].")
    nodes = {node.name: node for node in graph_def.node}
    for name in dest_nodes:
        if name not in nodes:
            raise AssertionError(f"{name} is not in graph. Name a node, without ':0'.")
    needed, pending = set(), list(dest_nodes)
    while pending:
        name = pending.pop()
        if name not in needed and name in nodes:
            needed.add(name)
            pending += [*map(node_name, nodes[name].input), *_colocated(nodes[name])]
    return with_nodes(graph_def, (node for node in graph_def.node if node.name in needed))


def constant_node(name: str, value: Any, dtype: Any, proto: Any = None) -> Any:
    attrs = {"dtype": dtype, "value": np.asarray(value, dtype._numpy)}
    return Node(name, "Const", attrs=attrs).write(protos.NodeDef() if proto is None else proto)


def _read_value(sess: Any, variable: Any) -> Any:
    """Give something to fetch for a variable's value."""
    tensor = sess.graph.get_tensor_by_name(f"{variable.name}:0")
    reads = [op.outputs[0] for op in tensor.consumers() if op.type == "ReadVariableOp"]
    plain = [read for read in reads if read._variable is not None]
    return (plain or reads or [tensor])[0]


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """Keep what the outputs need, with each variable replaced by its value in `sess`."""
    graph_def = extract_sub_graph(input_graph_def, output_node_names)
    nodes = {node.name: node for node in graph_def.node}
    variables = {
        name: node
        for name, node in nodes.items()
        if node.op in _VARIABLES and name not in (variable_names_blacklist or ())
        if variable_names_whitelist is None or name in variable_names_whitelist
    }
    values = sess.run({name: _read_value(sess, node) for name, node in variables.items()})
    types = {name: dtypes.as_dtype(node.attr["dtype"].type) for name, node in variables.items()}

    def frozen_type(node: Any) -> Any:
        """Give the dtype of the frozen variable that is the node's first input, if one is."""
        seen = set()
        while node.input and (name := node_name(node.input[0])) in nodes and name not in seen:
            seen.add(name)
            if name in types or (node := nodes[name]).op not in _PASSING:
                return types.get(name)
        return None

    frozen = with_nodes(graph_def, ())
    for name, node in nodes.items():
        if name in variables:
            constant_node(name, values.pop(name), types[name], frozen.node.add())
        else:
            dtype = frozen_type(node)
            frozen.node.extend([node] if dtype is None else _on_constant(node, dtype))
    return frozen


def _on_constant(node: Any, dtype: Any) -> list[Any]:
    """Rewrite a node whose first input was a variable, and is now its value."""
    new = Node.read(node)
    if node.op in _PASSING or node.op == "ReadVariableOp":
        new.op = "Identity" if node.op == "ReadVariableOp" else node.op.removeprefix("Ref")
        new.attrs.pop("dtype", None)
        new.attrs["T"] = dtype
        return [new.write(protos.NodeDef())]
    if node.op == "VariableShape":
        new.op, new.attrs["T"] = "Shape", dtype
        return [new.write(protos.NodeDef())]
    if node.op not in ("ResourceGather", "ResourceGatherNd"):
        return [node]
    attrs = {"Tparams": dtype, "Tindices": new.attrs["Tindices"]}
    if node.op == "ResourceGatherNd":
        new.op, new.attrs = "GatherNd", attrs
        return [new.write(protos.NodeDef())]
    batch_dims = new.attrs["batch_dims"]
    axis = constant_node(f"{node.name}/axis", batch_dims, dtypes.int32)
    axis.input.append(f"^{new.inputs[1].node}")  # So that it is in the same loop.
    new.op, new.attrs = "GatherV2", attrs | {"Taxis": dtypes.int32, "batch_dims": batch_dims}
    new.inputs.append(Port(axis.name))
    return [axis, new.write(protos.NodeDef())]


def remove_training_nodes(input_graph: Any, protected_nodes: Collection[str] | None = None) -> Any:
    """Remove CheckNumerics, and each Identity that no control edge or colocation involves."""
    nodes, protected = input_graph.node, set(protected_nodes or ())
    checks = {n.name for n in nodes if n.op == "CheckNumerics"} - protected
    waited = {text[1:] for node in nodes for text in node.input if text.startswith("^")}
    waited.update(protected, (name for node in nodes for name in _colocated(node)))

    def is_plain(node: Any) -> bool:
        controls = (text[1:] for text in node.input if text.startswith("^"))
        return node.name not in waited and checks.issuperset(controls)

    removed = (n for n in nodes if n.name in checks or (n.op == "Identity" and is_plain(n)))
    sources = {node.name: node.input[0] for node in removed}

    def source(text: str) -> str:
        for _ in range(len(sources)):
            if node_name(text) not in sources:
                break
            text = sources[node_name(text)]
        return text

    result = with_nodes(input_graph, (node for node in nodes if node.name not in sources))
    for node in result.node:
        kept = [text for text in node.input if not (text[0] == "^" and text[1:] in checks)]
        node.input[:] = map(source, kept)
    return result


def must_run_on_cpu(node: Any, pin_variables_on_cpu: bool = False) -> bool:
    node = getattr(node, "node_def", node)
    if pin_variables_on_cpu and re.match("Assign|Scatter|Variable|IsVariable", node.op):
        return True
    key = {"Const": "dtype", "DynamicStitch": "T", "ParallelDynamicStitch": "T", "Cast": "SrcT"}
    dtype = dtypes.as_dtype(node.attr[key[node.op]].type) if node.op in key else None
    return dtype is dtypes.int32 or (node.op == "Const" and dtype is dtypes.string)


def tensor_shape_from_node_def_name(graph: Graph, input_name: str) -> TensorShape:
    return graph.get_tensor_by_name(str(Port.parse(input_name))).shape
