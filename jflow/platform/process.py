"""`configure`: the settings that can only be made for a whole process."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

from jflow.platform import compilation_cache
from jflow.platform.logging import quiet_dependencies

_MIB = 1 << 20

# Anything quicker to compile than this is about as quick to load.
_MIN_COMPILE_SECONDS = 0.05

# In new objects. Python's default has it walk a large graph many times over, and find no garbage.
_COLLECTION_PERIOD = 20_000
_DEFAULT_COLLECTION_PERIODS = (700, 2000)

# Each is glibc's environment variable, its tunable, its number for `mallopt`, and our values.
# Older versions refuse an mmap threshold above 32 MiB, and then keep the one set before it.
_ALLOCATOR = [
    ("MALLOC_TRIM_THRESHOLD_", "trim_threshold", -1, [1024 * _MIB]),
    ("MALLOC_MMAP_THRESHOLD_", "mmap_threshold", -3, [32 * _MIB, 256 * _MIB]),
    ("MALLOC_ARENA_MAX", "arena_max", -8, [1]),
]


def configure() -> None:
    """Keep compiled programs between runs, and freed memory between steps, and collect less often.

    `jflow run` calls this. It overrides no setting that the environment or `jax.config` has made,
    and does not import JAX.
    """
    _keep_compiled_programs()
    _keep_freed_memory()
    if gc.get_threshold()[0] in _DEFAULT_COLLECTION_PERIODS:
        gc.set_threshold(_COLLECTION_PERIOD)
    quiet_dependencies()


def _keep_compiled_programs() -> None:
    compilation_cache.replace_damaged_entries()
    _suggest("jax_persistent_cache_min_compile_time_secs", _MIN_COMPILE_SECONDS, jax_default=1)
    with contextlib.suppress(OSError, RuntimeError):  # no home, or one that cannot be written
        base = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (base if base.is_absolute() else Path.home() / ".cache") / "jflow" / "compiled"
        # Whoever can write an entry can run code as this user.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _suggest("jax_compilation_cache_dir", str(folder), jax_default=None)
        compilation_cache.trim(folder)


def _suggest(setting: str, value: object, jax_default: object) -> None:
    """Change one of JAX's settings, unless somebody has already."""
    if setting.upper() in os.environ:
        return
    if "jax" not in sys.modules:
        os.environ[setting.upper()] = str(value)
    elif getattr(config := sys.modules["jax"].config, setting) == jax_default:
        config.update(setting, value)


def _keep_freed_memory() -> None:
    """Stop glibc from returning a step's buffers to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    for variable, tunable, parameter, values in _ALLOCATOR:
        if variable not in os.environ and tunable not in os.environ.get("GLIBC_TUNABLES", ""):
            for value in values:
                mallopt(parameter, value)
