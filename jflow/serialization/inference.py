"""Cutting a frozen graph down for inference: `strip_unused` and `optimize_for_inference`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.formats import protos
from jflow.serialization import graph_io, graph_util
from jflow.serialization.nodes import node_name


def strip_unused(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: Any,
) -> Any:
    """Make the inputs placeholders, of one dtype or of one each, and keep what the outputs need."""
    if tensors := [name for name in input_node_names if ":" in name]:
        raise ValueError(f"'{tensors[0]}' names a tensor. Name its node, without the ':'.")
    if absent := set(input_node_names) - {node.name for node in input_graph_def.node}:
        raise KeyError(f"These input nodes are not in the graph: {sorted(absent)}")
    types = placeholder_type_enum
    types = types if isinstance(types, list) else [types] * len(input_node_names)
    wanted = dict(zip(input_node_names, types))

    def placeholder(node: Any) -> Any:
        kept = {key: node.attr[key] for key in ("_output_shapes", "shape") if key in node.attr}
        attrs = {"dtype": protos.AttrValue(type=wanted[node.name]), **kept}
        return protos.NodeDef(name=node.name, op="Placeholder", attr=attrs)

    nodes = (placeholder(node) if node.name in wanted else node for node in input_graph_def.node)
    cut = graph_util.with_nodes(input_graph_def, nodes)
    return graph_util.extract_sub_graph(cut, output_node_names)


def strip_unused_from_files(
    input_graph: Any,
    input_binary: bool,
    output_graph: Any,
    output_binary: bool,
    input_node_names: str,
    output_node_names: str,
    placeholder_type_enum: Any,
) -> None:
    graph_def = graph_io.read_message(protos.GraphDef, input_graph)
    inputs, outputs = input_node_names.split(","), output_node_names.split(",")
    stripped = strip_unused(graph_def, inputs, outputs, placeholder_type_enum)
    graph_io.write_message(stripped, output_graph, as_text=not output_binary)


def ensure_graph_is_valid(graph_def: Any) -> None:
    names = {node.name for node in graph_def.node}
    if len(names) < len(graph_def.node):
        raise ValueError("The graph has two nodes with the same name.")
    for node in graph_def.node:
        if absent := [text for text in node.input if node_name(text) not in names]:
            raise ValueError(f"The input '{absent[0]}' of '{node.name}' is not in the graph.")


def optimize_for_inference(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: Any,
    toco_compatible: bool = False,
) -> Any:
    """Strip unused and training nodes. Batch norms are not folded, which changes no result."""
    ensure_graph_is_valid(input_graph_def)
    arguments = input_node_names, output_node_names, placeholder_type_enum
    stripped = strip_unused(input_graph_def, *arguments)
    return graph_util.remove_training_nodes(stripped, output_node_names)
