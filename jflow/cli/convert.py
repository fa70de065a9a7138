"""Write a checkpoint again, in TensorFlow's plain format or in jflow's, which orbax reads too."""

from __future__ import annotations

import argparse
import os
import shutil

from jflow.formats.checkpoints import files, state, store
from jflow.graph import errors
from jflow.platform import file_io, storage
from jflow.platform.paths import as_path, file_errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a checkpoint's prefix, or a directory for its latest one")
    parser.add_argument("destination", help="the new prefix, or a directory to keep the same name")
    parser.add_argument("--to", choices=store.WRITERS, help="the format; by default, the other one")
    parser.add_argument("--force", action="store_true", help="replace an existing checkpoint")


def main(arguments: argparse.Namespace) -> int:
    from jflow.train.checkpoints import loading, management

    try:
        reader, prefix = loading.load_checkpoint(arguments.source), as_path(arguments.destination)
    except ValueError as error:
        raise errors.NotFoundError(None, None, str(error)) from None
    meta_graph = management.meta_graph_filename(reader.prefix)
    if file_io.isdir(prefix) or not os.path.basename(prefix):
        prefix = os.path.join(prefix, os.path.basename(meta_graph.removesuffix(".meta")))
    if management.checkpoint_exists(prefix) and not arguments.force:
        raise errors.AlreadyExistsError(None, None, f"{prefix} exists. Add --force to replace it.")
    target = arguments.to or ("tensorflow" if reader.format_name == "jflow" else "jflow")
    directory = os.path.dirname(prefix)
    with file_errors(prefix), store.writing_as(target):
        storage.makedirs(directory)
        store.save(prefix, reader.all_pieces())
        if storage.isfile(meta_graph):
            with storage.open_file(meta_graph) as source, files.replacing(prefix + ".meta") as copy:
                shutil.copyfileobj(source, copy)
    if not storage.exists(os.path.join(directory, "checkpoint")):
        state.update_checkpoint_state_internal(directory, prefix, save_relative_paths=True)
    count = len(reader.get_variable_to_shape_map())
    print(f"Wrote {count} tensors to {prefix} in {target}'s format.")
    return 0
