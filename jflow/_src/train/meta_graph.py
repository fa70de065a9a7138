"""`tf.train.export_meta_graph` and `tf.train.import_meta_graph`."""

from __future__ import annotations

from typing import Any

from jflow._src.data.queued.runner import QueueRunner
from jflow._src.graph.graph import Graph
from jflow._src.graph.keys import GraphKeys
from jflow._src.serialization import collection_defs, meta_export
from jflow._src.train.saver import Saver

collection_defs.register_proto_function(
    GraphKeys.SAVERS, "SaverDef", collection_defs.own_proto, Saver.from_proto
)
collection_defs.register_proto_function(
    GraphKeys.QUEUE_RUNNERS, "QueueRunnerDef", collection_defs.own_proto, QueueRunner.from_proto
)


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
