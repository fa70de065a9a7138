"""Upkeep of JAX's persistent compilation cache, which never overwrites an entry by itself."""

from __future__ import annotations

import contextlib
import logging
import sys
import warnings
from pathlib import Path

from jflow.platform.jax_internals import COMPILER_LOGGER, LOGGER, missed_cache_file

_LIMIT = 1 << 30
# Below every level that anyone else would set, so that it tells who lowered the logger.
_LISTENING = logging.DEBUG - 1


def trim(folder: Path) -> None:
    """Remove the entries that were used longest ago, until the rest fit the limit.

    On a GPU, XLA keeps the results of its autotuning in a subfolder.
    """
    entries = [(path.stat(), path) for path in folder.rglob("*") if path.is_file()]
    size = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
        size += status.st_size
        if size > _LIMIT:
            path.unlink(missing_ok=True)


def replace_damaged_entries() -> None:
    """Remove each entry that JAX fails to load, just before it compiles and stores the program.

    JAX tells which entry it wanted only in its log.
    """
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache entry")
    COMPILER_LOGGER.addFilter(_remove_missed_entry)
    if COMPILER_LOGGER.level == logging.NOTSET:
        COMPILER_LOGGER.setLevel(_LISTENING)


def _remove_missed_entry(record: logging.LogRecord) -> bool:
    """Filter the compiler's log, and let through only what would have been logged anyway."""
    file = missed_cache_file(record)
    if file and (folder := sys.modules["jax"].config.jax_compilation_cache_dir):
        with contextlib.suppress(OSError):  # Most often there is no such entry.
            Path(folder, file).unlink()
    return COMPILER_LOGGER.level != _LISTENING or LOGGER.isEnabledFor(record.levelno)
