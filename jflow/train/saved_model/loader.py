"""Reading a SavedModel."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from jflow.formats import protos
from jflow.graph import errors
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor
from jflow.ops.variables.slice_info import in_scope
from jflow.serialization import graph_io
from jflow.train.meta_graph import import_meta_graph
from jflow.train.saved_model import constants, directory, portable
from jflow.train.saver import Saver


def maybe_saved_model_directory(export_dir: Any) -> bool:
    return directory.graph_file(directory.model_folder(os.fsdecode(export_dir))) is not None


def parse_saved_model(export_dir: Any) -> Any:
    path = directory.graph_file(directory.model_folder(os.fsdecode(export_dir)))
    if path is None:
        raise OSError(
            f"SavedModel file does not exist at: {os.fsdecode(export_dir)}/"
            f"{{{'|'.join(directory.GRAPH_FILES)}}}. Name the directory that holds that file."
        )
    saved_model = graph_io.read_message(protos.SavedModel, path)
    if not saved_model.meta_graphs:
        raise errors.DataLossError(None, None, f"{path} holds no graph. Export it again.")
    return saved_model


def get_saved_model_tag_sets(saved_model_dir: Any) -> list[list[str]]:
    return [list(m.meta_info_def.tags) for m in parse_saved_model(saved_model_dir).meta_graphs]


def get_meta_graph_def(saved_model_dir: Any, tag_set: str | Iterable[str]) -> Any:
    """Find the meta graph with exactly these tags, given as a list or separated by commas."""
    tags = set(tag_set.split(",") if isinstance(tag_set, str) else tag_set)
    return _tagged(parse_saved_model(saved_model_dir), tags, saved_model_dir)


def _tagged(saved_model: Any, tags: set[str], saved_model_dir: Any) -> Any:
    for meta_graph in saved_model.meta_graphs:
        if set(meta_graph.meta_info_def.tags) == tags:
            return meta_graph
    raise RuntimeError(
        f"MetaGraphDef associated with tags {sorted(tags)} could not be found in SavedModel "
        f"{os.fsdecode(saved_model_dir)}. It has {get_saved_model_tag_sets(saved_model_dir)}."
    )


def asset_feeds(meta_graph: Any, export_dir: str, scope: str) -> dict[str, str]:
    assets = list(meta_graph.asset_file_def)
    if not assets and constants.ASSETS_KEY in meta_graph.collection_def:
        packed = meta_graph.collection_def[constants.ASSETS_KEY].any_list.value
        assets = [protos.AssetFileDef.FromString(item.value) for item in packed]
    folder, feeds = os.path.join(export_dir, constants.ASSETS_DIRECTORY), {}
    for asset in assets:
        if os.path.isabs(asset.filename) or os.pardir in asset.filename.split("/"):
            raise errors.invalid(
                f"The SavedModel {export_dir} names the asset '{asset.filename}', which is outside "
                "its assets directory. Export it again."
            )
        feeds[in_scope(asset.tensor_info.name, scope)] = os.path.join(folder, asset.filename)
    return feeds


def _init_op_names(meta_graph: Any) -> list[str]:
    key = constants.INIT_OP_SIGNATURE_KEY
    if key in meta_graph.signature_def:
        return [meta_graph.signature_def[key].outputs[key].name]
    for key in (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY):
        if key in meta_graph.collection_def:
            return list(meta_graph.collection_def[key].node_list.value)
    return []


class SavedModelLoader:
    """`load`, one step at a time."""

    def __init__(self, export_dir: str | bytes) -> None:
        self.export_dir = directory.model_folder(os.fsdecode(export_dir))
        self.saved_model = parse_saved_model(self.export_dir)
        self.variables_path = os.path.join(self.export_dir, directory.CHECKPOINT)

    def get_meta_graph_def_from_tags(self, tags: Iterable[str]) -> Any:
        return _tagged(self.saved_model, set(tags), self.export_dir)

    def load_graph(
        self,
        graph: Graph,
        tags: Iterable[str],
        import_scope: str | None = None,
        **saver_kwargs: Any,
    ) -> tuple[Saver | None, list[Tensor] | None]:
        """Give the graph's Saver, and the `return_elements` if any were asked for."""
        meta_graph = self.get_meta_graph_def_from_tags(tags)
        portable.fit_collections(meta_graph)  # jflow's first release did not.
        wanted, scope = saver_kwargs.pop("return_elements", None), _scope_in(graph, import_scope)
        with graph.as_default():
            saver = import_meta_graph(meta_graph, import_scope=import_scope, **saver_kwargs)
        return saver, wanted and [graph.as_graph_element(in_scope(name, scope)) for name in wanted]

    def restore_variables(
        self, sess: Any, saver: Saver | None, import_scope: str | None = None
    ) -> None:
        if saver is not None:
            saver.restore(sess, self.variables_path)

    def run_init_ops(self, sess: Any, tags: Iterable[str], import_scope: str | None = None) -> None:
        meta_graph, scope = self.get_meta_graph_def_from_tags(tags), import_scope or ""
        feeds = asset_feeds(meta_graph, self.export_dir, scope)
        for name in _init_op_names(meta_graph):
            sess.run(in_scope(name, scope), feeds)

    def load(
        self, sess: Any, tags: Iterable[str], import_scope: str | None = None, **saver_kwargs: Any
    ) -> Any:
        tags, scope = list(tags), _scope_in(sess.graph, import_scope)
        saver, _ = self.load_graph(sess.graph, tags, import_scope, **saver_kwargs)
        self.restore_variables(sess, saver)
        self.run_init_ops(sess, tags, scope)
        return self.get_meta_graph_def_from_tags(tags)


def _scope_in(graph: Graph, import_scope: str | None) -> str:
    return graph.unique_name(import_scope, False) if import_scope else graph.get_name_scope()


def load(
    sess: Any,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Any:
    """Add a stored graph to the session's, restore it, run its main op and give its meta graph."""
    return SavedModelLoader(export_dir).load(sess, tags, import_scope, **saver_kwargs)
