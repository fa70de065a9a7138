"""Writing a SavedModel."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from typing import Any, BinaryIO

from jflow.formats import protos
from jflow.formats.checkpoints import files
from jflow.graph import dtypes, static
from jflow.graph.defaults import get_default_graph
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.ops.basic import group
from jflow.ops.lookup.initializers import tables_initializer
from jflow.ops.variables import collections_
from jflow.platform import file_io, peers, storage
from jflow.platform.paths import file_errors
from jflow.serialization import graph_io, meta_export
from jflow.train.saved_model import constants, directory, portable, signatures
from jflow.train.saver import Saver

_INIT_KEYS = (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY)
_ASSET_TYPE = "type.googleapis.com/tensorflow.AssetFileDef"


class SavedModelBuilder:
    """Collects meta graphs, which share the variables of the first, until `save`."""

    def __init__(self, export_dir: Any) -> None:
        self._export_dir = os.fsdecode(export_dir)
        is_in_use = file_io.exists(export_dir) and file_io.listdir(export_dir)
        if peers.first("an export", is_in_use):
            raise AssertionError(
                f"Export directory already exists, and isn't empty: {self._export_dir}. "
                "Remove it, or choose another."
            )
        file_io.makedirs(export_dir)
        version = constants.SAVED_MODEL_SCHEMA_VERSION
        self._saved_model = protos.SavedModel(saved_model_schema_version=version)
        self._assets: dict[str, str] = {}

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Any,
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Any = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        if self._saved_model.meta_graphs:
            raise AssertionError("The variables have been saved already. Use add_meta_graph.")
        init_op = legacy_init_op if main_op is None else main_op
        options = {"clear_devices": clear_devices, "strip_default_attrs": strip_default_attrs}
        with sess.graph.as_default():
            saver = self._add(tags, signature_def_map, assets_collection, init_op, saver, options)
        prefix = os.path.join(self._export_dir, directory.CHECKPOINT)
        file_io.makedirs(os.path.dirname(prefix))
        usual, saver._checkpoint_format = saver._checkpoint_format, "tensorflow"
        try:
            saver.save(sess, prefix, write_meta_graph=False, write_state=False)
        finally:
            saver._checkpoint_format = usual

    def add_meta_graph(
        self,
        tags: Any,
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Any = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        if not self._saved_model.meta_graphs:
            raise AssertionError("No variables are saved yet. Call add_meta_graph_and_variables.")
        init_op = legacy_init_op if main_op is None else main_op
        options = {"clear_devices": clear_devices, "strip_default_attrs": strip_default_attrs}
        self._add(tags, signature_def_map, assets_collection, init_op, saver, options)

    def _add(
        self, tags: Any, signature_defs: Any, assets: Any, init_op: Any, saver: Any, options: Any
    ) -> Saver:
        graph, signature_defs = get_default_graph(), signature_defs or {}
        infos = [
            i for s in signature_defs.values() for i in (*s.inputs.values(), *s.outputs.values())
        ]
        if any(not info.WhichOneof("encoding") or not info.dtype for info in infos):
            raise AssertionError("Each TensorInfo needs a name and a dtype. Use build_tensor_info.")
        if init_op is not None:
            _set_main_op(graph, init_op)
        stored_assets = [self._copy_asset(tensor) for tensor in assets or ()]
        saver = saver or Saver(sharded=True, allow_empty=True)
        names = {name.partition(":")[0] for i in infos for name in signatures.tensor_names(i)}
        wanted = [op for op in graph.get_operations() if op.name in names]
        wanted += [
            graph._as_op(op)
            for key in (*_INIT_KEYS, constants.TRAIN_OP_KEY)
            for op in graph.get_collection(key)
        ]
        meta_graph, _ = meta_export.export_scoped_meta_graph(
            saver_def=saver.saver_def, ops=portable.portable_ops(graph, wanted), **options
        )
        portable.fit_collections(meta_graph)
        meta_graph.meta_info_def.tags.extend(tags)
        for key, signature in signature_defs.items():
            meta_graph.signature_def[key].CopyFrom(signature)
        if stored_assets:
            listed = meta_graph.collection_def[constants.ASSETS_KEY].any_list.value
            del listed[:]
            for asset in stored_assets:
                listed.add(type_url=_ASSET_TYPE, value=asset.SerializeToString())
        self._saved_model.meta_graphs.append(meta_graph)
        return saver

    def _copy_asset(self, tensor: Any) -> Any:
        """Copy the file that a constant names, under a numbered name if another has its own."""
        if not isinstance(tensor, Tensor) or (tensor.op.type, tensor.dtype) != (
            "Const",
            dtypes.string,
        ):
            raise TypeError(f"An asset is a constant that holds a file's path, not {tensor!r}.")
        source = os.fsdecode(static.fold(tensor).item())
        name, number = os.path.basename(source), 0
        while name in self._assets and not file_io.filecmp(self._assets[name], source):
            number += 1
            name = f"{os.path.basename(source)}_{number}"
        if name not in self._assets:
            with file_errors(source) as path, storage.open_file(path) as original:
                write_asset(self._export_dir, name, original)
            self._assets[name] = source
        return protos.AssetFileDef(filename=name, tensor_info={"name": tensor.name})

    def save(self, as_text: bool = False) -> bytes:
        """Write the file that makes the directory a SavedModel, and return its path."""
        name = (
            constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
        )
        path = os.path.join(self._export_dir, name)
        graph_io.write_message(self._saved_model, path, as_text)
        return os.fsencode(path)


@peers.once
def write_asset(export_dir: str, name: str, content: BinaryIO) -> None:
    folder = os.path.join(export_dir, constants.ASSETS_DIRECTORY)
    file_io.makedirs(folder)
    with file_errors(os.path.join(folder, name)) as path, files.replacing(path) as file:
        shutil.copyfileobj(content, file)


def _set_main_op(graph: Graph, op: Any) -> None:
    if not isinstance(op, Operation):
        raise TypeError(f"main_op must be an Operation, not {op!r}. Use tf.group.")
    if any(other is not op for key in _INIT_KEYS for other in graph.get_collection(key)):
        raise ValueError("The graph has a main op already, in one of " + " and ".join(_INIT_KEYS))
    graph.get_collection_ref(constants.MAIN_OP_KEY)[:] = [op]


def simple_save(
    session: Any, export_dir: Any, inputs: Any, outputs: Any, legacy_init_op: Any = None
) -> None:
    signature = signatures.predict_signature_def(inputs, outputs)
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session,
        [constants.SERVING],
        {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
        session.graph.get_collection(GraphKeys.ASSET_FILEPATHS),
        main_op=legacy_init_op,
        clear_devices=True,
    )
    builder.save()


def main_op() -> Operation:
    """Initialise every variable and table. As a main op, that overwrites the restored values."""
    variables = collections_.global_variables_initializer()
    return group(variables, collections_.local_variables_initializer(), tables_initializer())


def main_op_with_restore(restore_op_name: Any) -> Operation:
    with control_dependencies([main_op()]):
        return group(get_default_graph().as_graph_element(restore_op_name))
