"""TensorBoard's embedding projector.

Without TensorFlow, TensorBoard cannot read a checkpoint, so each embedding is copied to a TSV file.
"""

from __future__ import annotations

import atexit
import io
import os
from typing import Any

import numpy as np
from google.protobuf import text_format
from tensorboard.plugins.projector.projector_config_pb2 import (
    EmbeddingInfo,
    ProjectorConfig,
    SpriteMetadata,
)

from jflow.graph import errors
from jflow.platform import file_io, logging, storage
from jflow.platform.paths import absolute, as_path, is_remote, lies_in, resolved
from jflow.train.checkpoints import loading, management

__all__ = ["EmbeddingInfo", "ProjectorConfig", "SpriteMetadata"]

ProjectorConfig.__doc__ = "The `embeddings` for TensorBoard to show, each with its file of labels."

_CONFIG_FILE = "projector_config.pbtxt"

_configs: dict[str, Any] = {}


def visualize_embeddings(summary_writer: Any, config: Any) -> None:
    """Show the embeddings of `config` as they are in the folder's latest checkpoint.

    Programs often call this before they save, so the values are copied again at exit.
    """
    logdir = (
        summary_writer.get_logdir() if hasattr(summary_writer, "get_logdir") else summary_writer
    )
    if logdir is None:
        raise ValueError("visualize_embeddings needs a FileWriter or the path of its folder.")
    logdir = absolute(as_path(logdir))
    _configs[logdir] = ProjectorConfig.FromString(config.SerializeToString())
    file_io.makedirs(logdir)
    _export(logdir)


def _export(logdir: str) -> list[str]:
    """Write the folder's files, and name the tensors that no checkpoint holds."""
    config = ProjectorConfig.FromString(_configs[logdir].SerializeToString())
    prefix = (
        config.model_checkpoint_path
        or management.latest_checkpoint(logdir)
        or management.latest_checkpoint(os.path.dirname(logdir))
    )
    saved = prefix and management.checkpoint_exists(prefix)
    reader = loading.load_checkpoint(prefix) if saved else None
    if reader is not None:
        _add_every_matrix_if_asked(config, reader)
    missing = []
    for index, embedding in enumerate(config.embeddings):
        _bring_files_inside(logdir, embedding, index)
        if embedding.tensor_path:
            continue
        key = embedding.tensor_name.removesuffix(":0")
        if reader is None or not reader.has_tensor(key):
            missing.append(key)
            continue
        embedding.tensor_path = f"embedding_{index}.tsv"
        shape = _write_table(os.path.join(logdir, embedding.tensor_path), reader.get_tensor(key))
        embedding.tensor_shape[:] = shape
    text = text_format.MessageToString(config)
    file_io.atomic_write_string_to_file(os.path.join(logdir, _CONFIG_FILE), text)
    return missing


def _add_every_matrix_if_asked(config: Any, reader: Any) -> None:
    """An empty config asks for them, and so does a first entry that names no tensor."""
    entries = config.embeddings
    if entries and (entries[0].tensor_name or entries[0].tensor_path):
        return
    common = entries.pop(0) if entries else EmbeddingInfo()
    named = {entry.tensor_name.removesuffix(":0") for entry in entries}
    for key, shape in sorted(reader.get_variable_to_shape_map().items()):
        is_matrix = len(shape) == 2 and all(shape)
        if is_matrix and key not in named and reader.describe(key)[0].is_floating:
            entries.add(tensor_name=key).MergeFrom(common)


def _bring_files_inside(logdir: str, embedding: Any, index: int) -> None:
    """TensorBoard refuses a file outside the config's folder, even through a link."""
    fields = [(embedding, f"{kind}_path") for kind in ("tensor", "metadata", "bookmarks")]
    for message, field in [*fields, (embedding.sprite, "image_path")]:
        given = os.path.expanduser(getattr(message, field))
        path = resolved(given if is_remote(given) else os.path.join(logdir, given))
        if storage.isfile(path) and not lies_in(path, resolved(logdir)):
            name = f"embedding_{index}.{field.removesuffix('_path')}{os.path.splitext(path)[1]}"
            file_io.copy(path, os.path.join(logdir, name), overwrite=True)
            setattr(message, field, name)


def _write_table(path: str, values: Any) -> tuple[int, ...]:
    rows = np.atleast_1d(values).astype(np.float32)
    rows = rows.reshape(len(rows), -1)
    table = io.BytesIO()
    np.savetxt(table, rows, "%.9g", "\t")
    file_io.atomic_write_string_to_file(path, table.getvalue())
    return rows.shape


@atexit.register
def _export_final_values() -> None:
    for logdir in _configs:
        try:
            for key in _export(logdir) if storage.isdir(logdir) else ():
                logging.warning("The projector cannot show '%s': save it in %s.", key, logdir)
        except errors.OpError as error:
            logging.warning("The projector's files in %s were not updated: %s", logdir, error)
