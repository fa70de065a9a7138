"""Adding a MetaGraphDef's graph and collections to a graph."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from jflow.formats import protos
from jflow.graph import errors
from jflow.graph.defaults import get_default_graph
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.platform import file_io
from jflow.serialization import collection_defs, graph_io
from jflow.serialization.importer import import_graph_def
from jflow.serialization.meta_export import export_scoped_meta_graph


def read_meta_graph_file(filename: Any) -> Any:
    path = os.fsdecode(filename)
    if not file_io.exists(path):
        raise OSError(
            f"File {path} does not exist. A meta graph is a checkpoint's prefix + '.meta'."
        )
    meta_graph = graph_io.read_message(protos.MetaGraphDef, path)
    if not meta_graph.HasField("graph_def"):
        message = f"{path} holds no graph. It is cut short, or is not a meta graph."
        raise errors.DataLossError(None, None, message)
    return meta_graph


def as_meta_graph(meta_graph_or_file: Any) -> Any:
    if isinstance(meta_graph_or_file, protos.MetaGraphDef):
        return meta_graph_or_file
    return read_meta_graph_file(meta_graph_or_file)


def import_scoped_meta_graph_with_return_elements(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    graph: Graph | None = None,
    import_scope: str | None = None,
    input_map: Any = None,
    unbound_inputs_col_name: str | None = "unbound_inputs",
    restore_collections_predicate: Callable[[str], bool] = lambda key: True,
    return_elements: Any = None,
) -> tuple[dict[str, Any], Any]:
    """Give the imported global variables by their stored names, and the `return_elements`."""
    meta_graph, graph = as_meta_graph(meta_graph_or_file), graph or get_default_graph()
    collections, graph_def = dict(meta_graph.collection_def), meta_graph.graph_def
    if unbound := collections.pop(unbound_inputs_col_name, None):
        names = [name.decode() for name in unbound.bytes_list.value]
        if absent := [name for name in names if name not in (input_map or ())]:
            raise ValueError(f"Graph contains unbound inputs: {absent}. Give them in input_map.")
    if clear_devices:
        graph_def = protos.GraphDef()
        graph_def.CopyFrom(meta_graph.graph_def)
        for node in graph_def.node:
            node.device = ""
    with graph.as_default():
        scope = graph.unique_name(import_scope, False) if import_scope else graph.get_name_scope()
        elements = import_graph_def(
            graph_def,
            input_map,
            return_elements,
            import_scope or (scope and f"{scope}/"),
            producer_op_list=meta_graph.meta_info_def.stripped_op_list,
        )
        reader = collection_defs.Reader(graph, scope)
        for key in sorted(filter(restore_collections_predicate, collections)):
            reader.read(key, collections[key])
    stored = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    imported = {id(variable) for variable in stored}
    return {k: v for k, v in reader.variables.items() if id(v) in imported}, elements


def import_scoped_meta_graph(*args: Any, **kwargs: Any) -> dict[str, Any]:
    return import_scoped_meta_graph_with_return_elements(*args, **kwargs)[0]


def copy_scoped_meta_graph(
    from_scope: str, to_scope: str, from_graph: Graph | None = None, to_graph: Graph | None = None
) -> dict[str, Any]:
    from_graph, to_graph = from_graph or get_default_graph(), to_graph or get_default_graph()
    if from_graph is to_graph and from_scope == to_scope:
        raise ValueError("from_scope and to_scope must differ for a copy within one graph.")
    meta_graph, _ = export_scoped_meta_graph(graph=from_graph, export_scope=from_scope)
    return import_scoped_meta_graph(meta_graph, graph=to_graph, import_scope=to_scope)
