"""Upkeep of JAX's persistent compilation cache, which never overwrites an entry by itself."""

from __future__ import annotations

import contextlib
import logging
import sys
import warnings
from pathlib import Path

_LIMIT = 1 << 30
# Below every level that anyone else would set, so that it tells who lowered the logger.
_LISTENING = logging.DEBUG - 1
_COMPILER = logging.getLogger("jax._src.compiler")


def trim(folder: Path) -> None:
    """Remove the entries that were used longest ago, until the rest fit the limit."""
    entries = [(path.stat(), path) for path in folder.iterdir()]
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
    _COMPILER.addFilter(_remove_missed_entry)
    if _COMPILER.level == logging.NOTSET:
        _COMPILER.setLevel(_LISTENING)


def _remove_missed_entry(record: logging.LogRecord) -> bool:
    """Filter the compiler's log, and let through only what would have been logged anyway."""
    if str(record.msg).startswith("PERSISTENT COMPILATION CACHE MISS"):
        folder = sys.modules["jax"].config.jax_compilation_cache_dir
        if folder and isinstance(record.args, tuple):
            with contextlib.suppress(OSError):  # Most often there is no such entry.
                Path(folder, f"{record.args[-1]}-cache").unlink()
    return _COMPILER.level != _LISTENING or logging.getLogger("jax._src").isEnabledFor(
        record.levelno
    )
