"""Finding, waiting for and removing the checkpoints of a directory."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jflow.formats.checkpoints import files
from jflow.formats.checkpoints.state import get_checkpoint_state
from jflow.graph import errors
from jflow.platform import file_io, logging, paths, storage
from jflow.platform.paths import as_path, file_errors


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    """Say whether a checkpoint has this prefix, which is a path without `.index` or `.data`."""
    return bool(files.leading_files(as_path(checkpoint_prefix)))


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """Give the prefix that a directory's `checkpoint` file names as the newest, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    # A save to the relative prefix `folder/` is listed as `.`, which names only the folder.
    if not any(map(storage.isfile, files.leading_files(as_path(state.model_checkpoint_path)))):
        logging.error("The latest checkpoint, %s, does not exist.", state.model_checkpoint_path)
        return None
    return state.model_checkpoint_path


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Any]) -> list[float]:
    """Give the time at which each checkpoint was written, leaving out those that do not exist."""
    found = (files.leading_files(as_path(prefix)) for prefix in checkpoint_prefixes)
    return [file_io.stat(leading[0]).mtime_nsec / 1e9 for leading in found if leading]


def meta_graph_filename(checkpoint_filename: str, meta_graph_suffix: str = "meta") -> str:
    return re.sub(r"-[\d?]+-of-\d+$", "", checkpoint_filename) + "." + meta_graph_suffix


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Remove a checkpoint and its meta graph. The format is told from the files."""
    with file_errors(checkpoint_prefix) as prefix:
        files.remove(prefix)
        meta_graph = meta_graph_filename(prefix, meta_graph_suffix)
        if storage.isfile(meta_graph):
            storage.remove(meta_graph)


def retire(prefix: str, meta_graph_suffix: str = "meta") -> None:
    """Remove an old checkpoint. Failing to is no reason to stop training."""
    try:
        remove_checkpoint(prefix, meta_graph_suffix=meta_graph_suffix)
    except errors.OpError as error:
        logging.warning("Could not remove the old checkpoint %s: %s", prefix, error)


def _resolved(prefix: str) -> str:
    folder, base = os.path.split(as_path(prefix))
    return os.path.join(paths.resolved(folder), base)


def same_checkpoint(a: str, b: str) -> bool:
    return _resolved(a) == _resolved(b)


def lies_in(prefix: str, directory: str) -> bool:
    """Say whether a path from a `checkpoint` file is the directory's own, and so may be removed.

    The file of a copied directory still lists the checkpoints of the original.
    """
    return paths.lies_in(_resolved(prefix), paths.resolved(as_path(directory)))


def wait_for_new_checkpoint(
    checkpoint_dir: Any,
    last_checkpoint: str | None = None,
    seconds_to_sleep: float = 1,
    timeout: float | None = None,
) -> str | None:
    """Return the latest checkpoint once it is not `last_checkpoint`, or None after `timeout`."""
    logging.info("Waiting for new checkpoint at %s", checkpoint_dir)
    deadline = None if timeout is None else time.monotonic() + timeout
    while (found := latest_checkpoint(checkpoint_dir)) in (None, last_checkpoint):
        if deadline is not None and time.monotonic() + seconds_to_sleep > deadline:
            return None
        time.sleep(seconds_to_sleep)
    return found


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], Any] | None = None,
) -> Iterator[str]:
    """Yield each new latest checkpoint, until a wait times out and `timeout_fn` agrees to stop."""
    last = None
    while True:
        found = wait_for_new_checkpoint(checkpoint_dir, last, timeout=timeout)
        if found is None:
            if timeout_fn is None or timeout_fn():
                return
            continue
        last, earliest = found, time.monotonic() + min_interval_secs
        yield found
        time.sleep(max(earliest - time.monotonic(), 0))
