"""Opening a frozen graph, a checkpoint or a SavedModel in a session, by what the path holds."""

from __future__ import annotations

from typing import Any

from jflow.client.session import Session
from jflow.formats import protos
from jflow.graph import errors
from jflow.graph.graph import Graph
from jflow.platform import storage
from jflow.platform.paths import as_path
from jflow.serialization.graph_io import read_message
from jflow.serialization.importer import import_graph_def
from jflow.train.checkpoints import management
from jflow.train.meta_graph import import_meta_graph
from jflow.train.saved_model import loader


def open_model(path: Any) -> tuple[Session, Any]:
    """Return a new session that holds the model, and the model's signatures by name."""
    path = as_path(path)
    session = Session(graph=Graph())
    with session.graph.as_default():
        if loader.maybe_saved_model_directory(path):
            tag_sets = loader.get_saved_model_tag_sets(path)
            tags = tag_sets[0] if len(tag_sets) == 1 else ["serve"]
            return session, loader.load(session, tags, path).signature_def
        if storage.isfile(path) and not path.endswith((".meta", ".index")):
            import_graph_def(read_message(protos.GraphDef, path), name="")
        else:
            _restore(session, path)
    return session, {}


def _restore(session: Session, path: str) -> None:
    prefix = path.removesuffix(".meta").removesuffix(".index")
    if storage.isdir(path):
        prefix = management.latest_checkpoint(path) or path
    meta_graph = management.meta_graph_filename(prefix)
    if not storage.isfile(meta_graph):
        raise errors.NotFoundError(
            None,
            None,
            f"{path} is not a frozen graph, a SavedModel or a checkpoint with a .meta file. If "
            "only the variables were saved, build the graph, restore them and pass the session.",
        )
    saver = import_meta_graph(meta_graph, clear_devices=True)
    if saver is not None:
        saver.restore(session, prefix)
