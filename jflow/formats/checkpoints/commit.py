"""Making written data files a checkpoint, so that it or the one that it replaces always loads.

Data and index cannot be replaced at once. But a data file's name includes the index's count of
shards, and no reader opens a shard that no entry uses. So where the names are taken, the new
checkpoint first appears under a count that is free, and only then takes the names over.

An object store cannot rename, so there the data is uploaded straight to names that are free.
"""

from __future__ import annotations

import contextlib
import itertools
import os

from jflow.formats.checkpoints import bundle, files
from jflow.formats.sstable import Item
from jflow.platform import storage


def commit(prefix: str, staged: list[str], entries: list[Item]) -> None:
    """Give each of the `staged` data files its shard's name, and write their index."""
    index, count = files.index_of(prefix), len(staged)
    paths = _data_paths(prefix, count, count)
    with files.staged(index) as staged_index:
        bundle.write_index(staged_index, entries, count)
        if _are_taken(prefix, count):
            _commit_under_free_names(prefix, staged, entries)
        for source, path in zip(staged, paths):
            os.replace(source, path)
        files.sync_folder_of(index)
        files.publish(staged_index, index)
    files.remove_data(prefix, keep=paths)


def count_for_uploads(prefix: str, used: int) -> int:
    """Give the count of shards under whose names `used` data files can be uploaded."""
    return _free_count(prefix, used) if _are_taken(prefix, used) else used


def commit_uploads(prefix: str, used: int, count: int, entries: list[Item]) -> None:
    """Write the index of data files that were uploaded under `count_for_uploads`.

    A failure removes no data, since an upload whose answer was lost may yet have succeeded.
    """
    paths = _data_paths(prefix, used, used)
    _upload_index(prefix, entries, count)
    if count != used:
        for source, path in zip(_data_paths(prefix, used, count), paths):
            storage.copy(source, path)
        _upload_index(prefix, entries, used)
    files.remove_data(prefix, keep=paths)


def _upload_index(prefix: str, entries: list[Item], count: int) -> None:
    with storage.staging(files.index_of(prefix)) as local:
        bundle.write_index(local, entries, count)


def _data_paths(prefix: str, used: int, count: int) -> list[str]:
    return [files.data_of(prefix, shard, count) for shard in range(used)]


def _are_taken(prefix: str, count: int) -> bool:
    paths = _data_paths(prefix, count, count)
    return storage.exists(files.index_of(prefix)) and any(map(storage.exists, paths))


def _free_count(prefix: str, used: int) -> int:
    counts = itertools.count(used + 1)
    return next(n for n in counts if not any(map(storage.exists, _data_paths(prefix, used, n))))


def _commit_under_free_names(prefix: str, staged: list[str], entries: list[Item]) -> None:
    count = _free_count(prefix, len(staged))
    paths = _data_paths(prefix, len(staged), count)
    with files.staged(files.index_of(prefix)) as staged_index:
        bundle.write_index(staged_index, entries, count)
        with contextlib.ExitStack() as undo:
            for source, path in zip(staged, paths):
                undo.callback(files.discard, path)
                files.link_or_copy(source, path)
            files.sync_folder_of(prefix)
            undo.pop_all()
        files.publish(staged_index, files.index_of(prefix))
