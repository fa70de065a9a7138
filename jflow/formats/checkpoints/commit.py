"""Making written data files a checkpoint, so that it or the one that it replaces always loads.

Data and index cannot be replaced at once. But a data file's name includes the index's count of
shards, and no reader opens a shard that no entry uses. So where the names are taken, the new
checkpoint first appears under a count that is free, and only then takes the names over.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil

from jflow.formats.checkpoints import bundle, files


def commit(prefix: str, staged: list[str], entries: list[bundle.Entry]) -> None:
    """Give each of the `staged` data files its shard's name, and write their index."""
    index, count = files.index_of(prefix), len(staged)
    paths = _data_paths(prefix, count, count)
    with files.staged(index) as staged_index:
        bundle.write_index(staged_index, entries, count)
        if os.path.exists(index) and any(map(os.path.exists, paths)):
            _commit_under_free_names(prefix, staged, entries)
        for source, path in zip(staged, paths):
            os.replace(source, path)
        files.sync_folder_of(index)
        files.publish(staged_index, index)
    files.remove_data(prefix, keep=paths)


def _data_paths(prefix: str, used: int, count: int) -> list[str]:
    return [files.data_of(prefix, shard, count) for shard in range(used)]


def _commit_under_free_names(prefix: str, staged: list[str], entries: list[bundle.Entry]) -> None:
    for count in itertools.count(len(staged) + 1):
        paths = _data_paths(prefix, len(staged), count)
        if not any(map(os.path.exists, paths)):
            break
    with files.staged(files.index_of(prefix)) as staged_index:
        bundle.write_index(staged_index, entries, count)
        with contextlib.ExitStack() as undo:
            for source, path in zip(staged, paths):
                undo.callback(files.discard, path)
                _link_or_copy(source, path)
            files.sync_folder_of(prefix)
            undo.pop_all()
        files.publish(staged_index, files.index_of(prefix))


def _link_or_copy(source: str, path: str) -> None:
    try:
        os.link(source, path)
    except OSError:
        with open(source, "rb") as original, files.durable(path) as copy:
            shutil.copyfileobj(original, copy)
