"""Tell what a checkpoint, graph or SavedModel holds, and whether jflow can run it."""

from __future__ import annotations

import argparse
import collections
import os
from collections.abc import Iterable, Iterator
from typing import Any

from jflow.formats import protos, tensor_proto
from jflow.graph import dtypes, errors, shapes
from jflow.graph.graph import Graph
from jflow.graph.registry import traits
from jflow.platform import file_io

_MOST_OUTPUTS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a checkpoint, .pb, .pbtxt or .meta file, or a directory")


def main(arguments: argparse.Namespace) -> int:
    try:
        for line in _describe(arguments.path):
            print(line)
    except (OSError, ValueError) as error:
        raise errors.invalid(f"{arguments.path}: {error}") from None
    return 0


def _describe(path: str) -> Iterator[str]:
    from jflow.serialization import graph_io, meta_import
    from jflow.train.saved_model import loader

    if os.path.basename(path).startswith("saved_model.pb"):
        path = os.path.dirname(path) or os.curdir
    if loader.maybe_saved_model_directory(path):
        model = loader.SavedModelLoader(path)
        for meta_graph in model.saved_model.meta_graphs:
            yield f"SavedModel, tags: {', '.join(meta_graph.meta_info_def.tags)}"
            yield from _meta_graph(meta_graph)
        if file_io.exists(model.variables_path + ".index"):
            yield from _checkpoint(model.variables_path)
    elif path.endswith(".meta"):
        yield from _meta_graph(meta_import.read_meta_graph_file(path))
    elif path.endswith((".pb", ".pbtxt", ".txt")):
        yield from _graph(graph_io.read_message(protos.GraphDef, path))
    else:
        yield from _checkpoint(path.removesuffix(".index"))


def _table(title: str, rows: Iterable[tuple[str, Any, Any]]) -> Iterator[str]:
    """List names, each with a dtype and a shape."""
    rows = list(rows)
    width = max((len(name) for name, _, _ in rows), default=0)
    yield from [f"{title}:"] if rows else []
    for name, dtype, shape in rows:
        yield f"  {name:{width}}  {dtype.base_dtype.name} {shapes.show(shape)}"


def _checkpoint(path: str) -> Iterator[str]:
    from jflow.train.checkpoints import loading

    reader = loading.load_checkpoint(path)
    types, sizes = reader.get_variable_to_dtype_map(), reader.get_variable_to_shape_map()
    title = f"Checkpoint in {reader.format_name}'s format, {len(sizes)} tensors"
    yield from _table(title, ((name, types[name], tuple(sizes[name])) for name in sorted(sizes)))


def _meta_graph(meta_graph: Any) -> Iterator[str]:
    for key, signature in sorted(meta_graph.signature_def.items()):
        rows = [
            (
                f"{role} {name} = {i.name}",
                dtypes.as_dtype(i.dtype),
                tensor_proto.read_shape(i.tensor_shape),
            )
            for role, side in (("input", signature.inputs), ("output", signature.outputs))
            for name, i in sorted(side.items())
            if i.dtype
        ]
        yield from _table(f"Signature {key} ({signature.method_name})", rows)
    if meta_graph.collection_def:
        yield f"Collections: {', '.join(sorted(meta_graph.collection_def))}"
    yield from _graph(meta_graph.graph_def, meta_graph.meta_info_def.stripped_op_list)


def _graph(graph_def: Any, op_list: Any = None) -> Iterator[str]:
    from jflow.serialization import foreign
    from jflow.serialization.importer import import_graph_def

    yield f"Graph of {len(graph_def.node)} nodes, GraphDef version {graph_def.versions.producer}"
    with Graph().as_default() as graph:
        import_graph_def(graph_def, name="", producer_op_list=op_list)
    ops = graph.get_operations()
    waited = {control for op in ops for control in op.control_inputs}
    inputs = [op.outputs[0] for op in ops if traits(op).placeholder]
    ends = [
        op.outputs[0]
        for op in ops
        if op.inputs and op.outputs and op._region is None and op not in waited
        if not any(tensor.consumers() or tensor._variable for tensor in op.outputs)
        if op.type not in ("LoopResult", "LoopHistory") and not op.name.endswith("/pred_id")
    ]
    yield from _table("Inputs", ((t.name, t.dtype, t._shape) for t in inputs))
    yield from _table("Outputs", ((t.name, t.dtype, t._shape) for t in ends[:_MOST_OUTPUTS]))
    if len(ends) > _MOST_OUTPUTS:
        yield f"  and {len(ends) - _MOST_OUTPUTS} more"
    counts = collections.Counter(node.op for node in graph_def.node)
    yield "Ops: " + ", ".join(f"{op} ({count})" for op, count in sorted(counts.items()))
    yield f"Ops that jflow lacks: {', '.join(foreign.missing(ops)) or 'none'}"
