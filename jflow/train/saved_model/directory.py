"""A SavedModel's directory, which holds the whole of one model at every moment of a save.

Its graph, weights and assets cannot be replaced at once. So a new model is first written whole to a
staging folder inside. Removing the old graph commits it: while the directory has no graph, the
staged model is the one that loads, and TensorFlow finds none rather than a mixture. The staged
files are linked or copied into place, and the new graph goes last.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from jflow.formats.checkpoints import files, store
from jflow.graph import errors
from jflow.platform import file_io, peers, storage
from jflow.platform.interrupts import Deferral
from jflow.platform.paths import as_path, file_errors, is_remote
from jflow.train.saved_model import constants

GRAPH_FILES = (constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT)
"""The first that exists is the model's."""

CHECKPOINT = os.path.join(constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME)
KERAS_JSON = os.path.join(constants.ASSETS_DIRECTORY, "saved_model.json")
_STAGING = "saved_model.jflow-staging"


def graph_file(folder: str) -> str | None:
    return next(filter(file_io.exists, (os.path.join(folder, name) for name in GRAPH_FILES)), None)


def model_folder(export_dir: str) -> str:
    """Give the folder to read, which after an interrupted save may be the staging one."""
    staging = os.path.join(export_dir, _STAGING)
    return staging if not graph_file(export_dir) and graph_file(staging) else export_dir


@contextlib.contextmanager
def writing(export_dir: str | os.PathLike[str]) -> Iterator[str]:
    """Give an empty folder for a model, whose graph must be the last file that the block writes."""
    directory = as_path(export_dir) or os.curdir
    file_io.makedirs(directory)
    # A signal handler may want to save here too.
    with Deferral(lambda: True), contextlib.ExitStack() as lock:
        if peers.is_first():
            with file_errors(directory):
                lock.enter_context(files.locked(directory))
        if not peers.first("an export", bool(file_io.listdir(directory))):
            yield directory
            return
        _finish(directory)
        try:
            yield os.path.join(directory, _STAGING)
            _commit(directory)
        except BaseException:
            with contextlib.suppress(OSError, errors.OpError):
                if peers.is_first() and model_folder(directory) == directory:
                    _discard_staging(directory)
            raise
        _finish(directory)


@peers.once
def _commit(directory: str) -> None:
    with file_errors(directory):
        files.sync_folder_of(os.path.join(directory, _STAGING))
        for name in reversed(GRAPH_FILES):
            files.discard(os.path.join(directory, name))


@peers.once
def _finish(directory: str) -> None:
    """Put in place a model that is committed, and remove whatever else is staged."""
    with file_errors(directory):
        if (staging := model_folder(directory)) != directory:
            _install(staging, directory)
        _discard_staging(directory)


def _install(staging: str, directory: str) -> None:
    description, graph = os.path.join(directory, KERAS_JSON), graph_file(staging)
    assert graph is not None
    files.sync_folder_of(staging)
    files.discard(description)  # TensorFlow's `load_from_saved_model` needs no graph.
    store.copy(os.path.join(staging, CHECKPOINT), os.path.join(directory, CHECKPOINT))
    assets, folder = (os.path.join(x, constants.ASSETS_DIRECTORY) for x in (staging, directory))
    for name in storage.listdir(assets) if storage.isdir(assets) else ():
        storage.makedirs(folder)
        files.discard(path := os.path.join(folder, name))
        (storage.copy if is_remote(path) else files.link_or_copy)(os.path.join(assets, name), path)
        files.sync_folder_of(path)
    files.sync_folder_of(staging)
    files.publish(graph, os.path.join(directory, os.path.basename(graph)))


def _discard_staging(directory: str) -> None:
    staging = os.path.join(directory, _STAGING)
    if storage.lexists(staging):
        for name in GRAPH_FILES:  # First, so that no part of a model passes for a whole one.
            files.discard(os.path.join(staging, name))
        files.discard(staging)
