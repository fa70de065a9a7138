"""`freeze_graph`: one GraphDef from a stored graph and its checkpoint."""

from __future__ import annotations

from typing import Any

from jflow.client.session import Session
from jflow.formats import protos
from jflow.graph import raw
from jflow.graph.graph import Graph
from jflow.serialization import graph_io, graph_util, meta_import
from jflow.serialization.importer import import_graph_def
from jflow.train.checkpoints import loading, management
from jflow.train.meta_graph import import_meta_graph
from jflow.train.saved_model import loader
from jflow.train.saver import Saver


def _listed(names: str | None) -> list[str]:
    return [name for name in (names or "").replace(" ", "").split(",") if name]


def _restore_by_name(session: Session, checkpoint: str) -> None:
    """Give each variable the stored value that has its name. A bare GraphDef has no Saver."""
    reader = loading.load_checkpoint(checkpoint)
    for op in session.graph.get_operations():
        if op.outputs[:1] and op.outputs[0]._variable is op and reader.has_tensor(op.name):
            value = raw.Placeholder(dtype=op._attrs["dtype"])
            assign = "AssignVariableOp" if op.type == "VarHandleOp" else "Assign"
            session.run(
                raw.build_op(assign, op.outputs[0], value), {value: reader.get_tensor(op.name)}
            )


def freeze_graph_with_def_protos(
    input_graph_def: Any,
    input_saver_def: Any,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: Any,
    filename_tensor_name: Any,
    output_graph: Any,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph_def: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: Any = None,
    checkpoint_version: int = 2,
) -> Any:
    """As in TensorFlow, `restore_op_name` and `filename_tensor_name` are not used."""
    if not input_saved_model_dir and not management.checkpoint_exists(input_checkpoint):
        raise ValueError(f"Input checkpoint '{input_checkpoint}' doesn't exist!")
    if not output_node_names:
        raise ValueError("freeze_graph needs output_node_names, separated by commas.")
    with Graph().as_default(), Session() as session:
        if input_saved_model_dir:
            graph_def = loader.load(
                session, saved_model_tags or [], input_saved_model_dir
            ).graph_def
        elif input_meta_graph_def:
            graph_def = input_meta_graph_def.graph_def
            if saver := import_meta_graph(input_meta_graph_def):
                saver.restore(session, input_checkpoint)
        else:
            import_graph_def(graph_def := input_graph_def, name="")
            if input_saver_def:
                Saver(saver_def=input_saver_def).restore(session, input_checkpoint)
            else:
                _restore_by_name(session, input_checkpoint)
        session.run(_listed(initializer_nodes))
        frozen = graph_util.convert_variables_to_constants(
            session,
            graph_def,
            _listed(output_node_names),
            _listed(variable_names_whitelist) or None,
            _listed(variable_names_blacklist),
        )
    for node in frozen.node if clear_devices else ():
        node.device = ""
    if output_graph:
        graph_io.write_message(frozen, output_graph, as_text=False)
    return frozen


def freeze_graph(
    input_graph: Any,
    input_saver: Any,
    input_binary: bool,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: Any,
    filename_tensor_name: Any,
    output_graph: Any,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: str = "serve",
    checkpoint_version: int = 2,
) -> Any:
    """Like `freeze_graph_with_def_protos`, from files. Their content says if they are binary."""
    return freeze_graph_with_def_protos(
        input_graph and graph_io.read_message(protos.GraphDef, input_graph),
        input_saver and graph_io.read_message(protos.SaverDef, input_saver),
        input_checkpoint,
        output_node_names,
        restore_op_name,
        filename_tensor_name,
        output_graph,
        clear_devices,
        initializer_nodes,
        variable_names_whitelist,
        variable_names_blacklist,
        input_meta_graph and meta_import.read_meta_graph_file(input_meta_graph),
        input_saved_model_dir,
        _listed(saved_model_tags),
    )
