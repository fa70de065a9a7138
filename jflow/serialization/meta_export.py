"""Writing a MetaGraphDef: a graph with its collections and its Saver."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflow.formats import protos
from jflow.graph import collector, signatures
from jflow.graph.defaults import get_default_graph
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.platform import versions
from jflow.serialization import attributes, collection_defs, export, graph_io
from jflow.serialization.frames import Arm
from jflow.serialization.lowering import Lowering
from jflow.serialization.nodes import node_name

UNBOUND = "$unbound_inputs_"
"""Starts the name of an input that lies outside the exported scope."""


def ops_used_by_graph_def(graph_def: Any) -> list[str]:
    functions = {function.signature.name: function for function in graph_def.library.function}
    nodes = [*graph_def.node, *(node for f in functions.values() for node in f.node_def)]
    return sorted({node.op for node in nodes} - functions.keys())


def stripped_op_list_for_graph(graph_def: Any) -> Any:
    used = filter(signatures.exists, ops_used_by_graph_def(graph_def))
    return protos.OpList(op=map(attributes.op_def, used))


def strip_graph_default_valued_attrs(meta_graph_def: Any) -> None:
    defaults = {
        (op.name, attribute.name): attribute.default_value
        for op in stripped_op_list_for_graph(meta_graph_def.graph_def).op
        for attribute in op.attr
        if attribute.HasField("default_value")
    }
    for node in meta_graph_def.graph_def.node:
        for name in [
            name for name in node.attr if defaults.get((node.op, name)) == node.attr[name]
        ]:
            del node.attr[name]
    meta_graph_def.meta_info_def.stripped_default_attrs = True


def _keep_nodes(graph_def: Any, keeps: Callable[[str], bool], prefix: str) -> list[str]:
    """Remove the other nodes and the `prefix` of each name, and list the inputs left unbound."""
    nodes, unbound = [node for node in graph_def.node if keeps(node.name)], {}
    for node in nodes:
        node.name = node.name.removeprefix(prefix)
        for index, text in enumerate(node.input):
            mark, name = "^" * text.startswith("^"), text.removeprefix("^")
            if name.startswith(prefix):
                node.input[index] = mark + name.removeprefix(prefix)
            else:
                node.input[index] = unbound[text] = mark + UNBOUND + name
        if node.op == "Vjp":
            node.attr["forward"].s = node.attr["forward"].s.removeprefix(prefix.encode())
        if prefix and "_class" in node.attr:
            groups, start = node.attr["_class"].list.s, f"loc:@{prefix}".encode()
            groups[:] = [b"loc:@" + g.removeprefix(start) for g in groups if g.startswith(start)]
    kept = protos.GraphDef(node=nodes)
    graph_def.ClearField("node")
    graph_def.MergeFrom(kept)
    return list(unbound.values())


def _other_savers(nodes: Iterable[Any], saver_def: Any) -> tuple[str, ...]:
    """Name the scopes of the Savers other than `saver_def`'s."""
    own = saver_def.restore_op_name.rpartition("/")[0] if saver_def else None
    found = {n.name.rpartition("/")[0] for n in nodes if n.op.startswith(("Save", "Restore"))}
    return tuple(f"{scope}/" for scope in found - {own, ""})


def _add_contexts(meta_graph: Any, lowering: Lowering, keys: Sequence[str] | None) -> None:
    for scope in lowering.top.children:
        key = GraphKeys.COND_CONTEXT if isinstance(scope, Arm) else GraphKeys.WHILE_CONTEXT
        if keys is None or key in keys:
            context = scope.context_def().SerializeToString(deterministic=True)
            meta_graph.collection_def[key].bytes_list.value.append(context)


@collector.paused()
def create_meta_graph_def(
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Sequence[str] | None = None,
    graph: Graph | None = None,
    export_scope: str | None = None,
    exclude_nodes: Any = None,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    *,
    unbound_inputs_col_name: str | None = "unbound_inputs",
    ops: Sequence[Operation] | None = None,
) -> Any:
    """Describe a graph, or only some of its `ops`."""
    given = {"meta_info_def": meta_info_def, "graph_def": graph_def, "saver_def": saver_def}
    meta_graph = protos.MetaGraphDef(**given)
    graph, stored = graph or get_default_graph(), meta_graph.graph_def
    # Collections come first, or one could name a variable that another thread builds meanwhile.
    keys = graph.get_all_collection_keys() if collection_list is None else collection_list
    collections = {key: graph.get_collection(key) for key in keys}
    if graph_def is None:
        lowering = Lowering(graph.get_operations() if ops is None else ops)
        export.write_nodes(stored, lowering.nodes, add_shapes=True)
        if not export_scope:
            _add_contexts(meta_graph, lowering, collection_list)
    prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
    others = _other_savers(stored.node, saver_def) if clear_extraneous_savers else ()
    names = {node.name for node in stored.node}.difference(exclude_nodes or ())

    def keeps(name: str) -> bool:
        return name.startswith(prefix) and not name.startswith(others) and node_name(name) in names

    if prefix or others or exclude_nodes:
        unbound = _keep_nodes(stored, keeps, prefix)
        if unbound and unbound_inputs_col_name:
            collection_defs.add(meta_graph, unbound_inputs_col_name, unbound, None, keeps)
    for key, items in collections.items():
        if clear_extraneous_savers and key == GraphKeys.SAVERS:
            items = [saver for saver in items if saver.saver_def == saver_def]
        if items:
            collection_defs.add(meta_graph, key, items, export_scope, keeps)
    info = meta_graph.meta_info_def
    info.tensorflow_version, info.tensorflow_git_version = versions.VERSION, versions.GIT_VERSION
    if not info.stripped_op_list.op:
        info.stripped_op_list.CopyFrom(stripped_op_list_for_graph(stored))
    if strip_default_attrs:
        strip_graph_default_valued_attrs(meta_graph)
    return meta_graph


def export_scoped_meta_graph(
    filename: Any = None,
    graph_def: Any = None,
    graph: Graph | None = None,
    export_scope: str | None = None,
    as_text: bool = False,
    unbound_inputs_col_name: str | None = "unbound_inputs",
    clear_devices: bool = False,
    saver_def: Any = None,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
    **kwargs: Any,
) -> tuple[Any, dict[str, Any]]:
    """Give the meta graph, and the variables in `export_scope` by their names within it."""
    graph = graph or get_default_graph()
    meta_graph = create_meta_graph_def(
        graph_def=graph_def,
        saver_def=saver_def,
        graph=graph,
        export_scope=export_scope,
        clear_extraneous_savers=clear_extraneous_savers,
        strip_default_attrs=strip_default_attrs,
        unbound_inputs_col_name=unbound_inputs_col_name,
        **kwargs,
    )
    for node in meta_graph.graph_def.node if clear_devices else ():
        node.device = ""
    if filename:
        graph_io.write_message(meta_graph, filename, as_text)
    prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
    variables = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    return meta_graph, {v.name[len(prefix) :]: v for v in variables if v.name.startswith(prefix)}
