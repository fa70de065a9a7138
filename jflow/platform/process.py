"""`configure`: the settings that can only be made for a whole process."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from jflow.platform import allocator, compilation_cache
from jflow.platform.logging import quiet_dependencies

# Anything quicker to compile than this is about as quick to load.
_MIN_COMPILE_SECONDS = 0.05


def configure() -> None:
    """Keep compiled programs between runs, and freed memory between steps.

    `jflow run` calls this. It overrides no setting that the environment or `jax.config` has made,
    and does not import JAX.
    """
    _keep_compiled_programs()
    allocator.keep_freed_memory()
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
