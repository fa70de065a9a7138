"""A compilation cache that is damaged or cannot be written costs only time."""

import ctypes
import os
import subprocess
import sys

import pytest

from jflow.platform import compilation_cache

# Each session compiles anew, and so turns to the cache.
PROGRAM = """
import os, pathlib, resource, sys
import jflow as tf

tf.configure()
folder = pathlib.Path(sys.argv[1], "jflow", "compiled")
x = tf.placeholder(tf.float32, [3])

def check(factor=2):
    assert tf.Session().run(tf.reduce_sum(x * factor), {x: [1, 2, 3]}) == 6 * factor
"""

DAMAGE = """
check()
(entry,) = folder.iterdir()
good, hits = entry.read_bytes(), []
sys.modules["jax"].monitoring.register_event_listener(lambda event: hits.append("hits" in event))
middle = len(good) // 2
flipped = good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :]
for content in (good, good[:middle], flipped, bytes(len(good)), b""):
    entry.write_bytes(content)
    hits.clear()
    check()
    assert sum(hits) == (content == good)
    check()
    assert sum(hits) == 1 + (content == good), "the entry was not replaced"
"""

UNWRITABLE = """
folder.chmod(0o500)
tf.configure()
check()
check(3)
assert list(folder.iterdir()) == [entry]
folder.chmod(0o700)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
check(4)
check(4)
assert len(list(folder.iterdir())) == 2
"""

_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS = 24, 1


def obey_permissions():
    """Root writes to a read-only folder, unless it gives that power up."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_answers_are_right_and_nothing_is_said(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")} | {
        "JAX_PLATFORMS": "cpu",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JFLOW_TIER": "compile",
        "XDG_CACHE_HOME": str(tmp_path),
    }
    command = [sys.executable, "-B", "-c", PROGRAM + DAMAGE + UNWRITABLE, tmp_path]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, preexec_fn=obey_permissions
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr and "CACHE MISS" not in done.stderr


def test_trimming_counts_the_files_in_xlas_subfolder(tmp_path):
    (tmp_path / "autotuning").mkdir()
    for age, name in enumerate(["a", "autotuning/b", "autotuning/c", "d"]):
        with open(tmp_path / name, "wb") as entry:
            entry.truncate(512 << 20)
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    compilation_cache.trim(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "autotuning", "b"]
