"""Starting and joining the coordination service that is behind `jax.distributed`.

`jax.distributed.initialize` itself would take over SIGTERM, let gloo listen wherever the host's
name points, and hold a failed process at exit until the others end.

XLA aborts a client whose service goes away. So that the death of process 0 can be an exception like
any other's, the service has a process of its own, which runs `keeper.py`.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from typing import Any

from jflow.distributed.hosts import keeper
from jflow.platform import jax_internals
from jflow.platform.jax_internals import forget as forget
from jflow.platform.jax_internals import has_started as has_started
from jflow.platform.jax_internals import span_devices as span_devices

HEARTBEAT_SECONDS = 6
"""A process that has been silent for this long is dead. XLA's own threads send the beats."""

# Otherwise glibc returns erased messages to the kernel, and faults the next ones in again.
_KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(1 << 26),
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
}


class Keeper:
    """The service's process, which outlives its parent only while others may need it."""

    def __init__(self, address: str, size: int, timeout: float) -> None:
        numbers = map(str, [size, os.getpid(), HEARTBEAT_SECONDS, max(round(timeout), 1)])
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", keeper.__file__, jax_internals.__file__, address, *numbers],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            bufsize=0,
            env={**_KEEP_FREED_MEMORY, **os.environ, "TF_CPP_MIN_LOG_LEVEL": "0"},
        )

    def stragglers(self) -> list[int]:
        """List some processes that had not connected."""
        self._log.seek(0)
        return jax_internals.stragglers(self._log.read().decode(errors="replace"))

    def release(self) -> None:
        """Say that this process is the last, so that the keeper need not outlive it."""
        self._process.stdin.write(b".")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def quieten() -> None:
    """Hide jaxlib's notes as importing JAX would, which a task may never do."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")


def connect(address: str, index: int, timeout: float) -> Any:
    """Return a client once every process has connected, or None after `timeout`."""
    client = jax_internals.make_client(address, index, HEARTBEAT_SECONDS, max(round(timeout), 1))
    try:
        client.connect()
    except RuntimeError:
        return None
    return client


def detect(method: str, timeout: float) -> tuple[Any, Any, Any]:
    """Ask one of JAX's cluster environments for the coordinator, the size and this index."""
    import jax

    cluster = jax_internals.detect_cluster(method, round(timeout))
    if cluster.local_devices:
        for setting in ("jax_cuda_visible_devices", "jax_rocm_visible_devices"):
            jax.config.update(setting, ",".join(map(str, cluster.local_devices)))
    return cluster.coordinator, cluster.size, cluster.process_index
