"""`tf.train.export_meta_graph` and `tf.train.import_meta_graph`."""

from __future__ import annotations

from typing import Any

from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import require_graph
from jflow.graph.graph import Graph
from jflow.serialization import meta_export, meta_import
from jflow.train.saver import Saver


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Any = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
    **kwargs: Any,
) -> Any:
    """Return a MetaGraphDef, and write it to `filename` if there is one."""
    if graph is None:
        require_graph("export_meta_graph", "Use tf.saved_model.save")
    return meta_export.export_scoped_meta_graph(
        filename,
        graph_def,
        graph,
        export_scope,
        as_text,
        clear_devices=clear_devices,
        saver_def=saver_def,
        clear_extraneous_savers=clear_extraneous_savers,
        strip_default_attrs=strip_default_attrs,
        meta_info_def=meta_info_def,
        collection_list=collection_list,
        **kwargs,
    )[0]


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    **kwargs: Any,
) -> Saver | None:
    """Rebuild a stored graph with its collections, and give a Saver if it has variables."""
    require_graph("import_meta_graph", "Restore with tf.train.Checkpoint")
    meta_graph = meta_import.as_meta_graph(meta_graph_or_file)
    graph = kwargs.get("graph") or get_default_graph()
    scope = graph.unique_name(import_scope, False) if import_scope else graph.get_name_scope()
    variables, _ = meta_import.import_scoped_meta_graph_with_return_elements(
        meta_graph, clear_devices, import_scope=import_scope, **kwargs
    )
    if meta_graph.HasField("saver_def"):
        return Saver(saver_def=meta_graph.saver_def, name=scope)
    with graph.as_default():
        return Saver() if variables else None
