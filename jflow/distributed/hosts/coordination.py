"""Every use of JAX's private API: the service and client behind `jax.distributed`.

`jax.distributed.initialize` itself would take over SIGTERM, let gloo listen wherever the host's
name points, and hold a failed process at exit until the others end.

XLA aborts a client whose service goes away. So that the death of process 0 can be an exception like
any other's, the service has a process of its own, the keeper, which runs this file as a script.
"""

from __future__ import annotations

import functools
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

HEARTBEAT_SECONDS = 6
"""A process that has been silent for this long is dead. XLA's own threads send the beats."""

_LINGER_SECONDS = HEARTBEAT_SECONDS + 4

# Otherwise glibc returns erased messages to the kernel, and faults the next ones in again.
_KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(1 << 26),
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
}


class Keeper:
    """The service's process, which outlives its parent only while others may need it."""

    def __init__(self, address: str, size: int, timeout: float) -> None:
        numbers = map(str, [size, os.getpid(), max(round(timeout), 1)])
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", __file__, address, *numbers],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            bufsize=0,
            env={**_KEEP_FREED_MEMORY, **os.environ, "TF_CPP_MIN_LOG_LEVEL": "0"},
        )

    def stragglers(self) -> list[int]:
        """List some processes that had not connected, as only the service's log tells."""
        self._log.seek(0)
        reports = self._log.read().decode(errors="replace").split("timed out task names:")[1:]
        lines = reports[-1].splitlines()[1:] if reports else []
        found = (re.fullmatch(r"(?:/job:\S+:)?(\d+)", line.strip()) for line in lines)
        return sorted({int(match[1]) for match in found if match})

    def release(self) -> None:
        """Say that this process is the last, so that the keeper need not outlive it."""
        self._process.stdin.write(b".")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def _keep(address: str, size: int, parent: int, timeout: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # The job may still want to save.
    from jaxlib import _jax

    # "Recoverable" means that the service reports a death only to those who ask.
    _service = _jax.get_distributed_runtime_service(
        address,
        size,
        heartbeat_timeout=HEARTBEAT_SECONDS,
        cluster_register_timeout=timeout,
        recoverable=True,
    )
    while os.getppid() == parent:
        time.sleep(0.1)
    is_released = select.select([0], [], [], 0)[0] and os.read(0, 1)
    time.sleep(0 if is_released else _LINGER_SECONDS)
    os._exit(0)


def quieten() -> None:
    """Hide jaxlib's notes as importing JAX would, which a task may never do."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")


def connect(address: str, index: int, timeout: float) -> Any:
    """Return a client once every process has connected, or None after `timeout`."""
    from jaxlib import _jax

    client = _jax.get_distributed_runtime_client(
        address,
        index,
        init_timeout=max(round(timeout), 1),
        heartbeat_timeout=HEARTBEAT_SECONDS,
        shutdown_on_destruction=False,
        use_compression=False,
        # jaxlib cannot convert this callback's argument, so it is never called. The attempt turns
        # a failure to connect into a RuntimeError, where the default would abort the process.
        missed_heartbeat_callback=print,
    )
    try:
        client.connect()
    except RuntimeError:
        return None
    return client


def span_devices(client: Any, address: str, index: int, size: int, own_host: str) -> None:
    """Start JAX with the devices of all processes. Gloo listens on `own_host` only."""
    import jax
    from jax._src import distributed, xla_bridge
    from jaxlib import _jax

    state = distributed.global_state
    state.client, state.coordinator_address = client, address
    state.process_id, state.num_processes = index, size
    gloo = _jax.make_gloo_tcp_collectives(client, hostname=own_host)
    factory = functools.partial(xla_bridge.make_cpu_client, gloo)
    xla_bridge.register_backend_factory("cpu", factory, fail_quietly=False)
    jax.devices()


def forget(client: Any) -> None:
    """Keep JAX from disconnecting a second time at exit."""
    distributed = sys.modules.get("jax._src.distributed")
    if distributed is not None and distributed.global_state.client is client:
        distributed.global_state.client = None


def has_started() -> bool:
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bridge is not None and bridge.backends_are_initialized()


def detect(method: str, timeout: float) -> tuple[Any, Any, Any]:
    """Ask one of JAX's cluster environments for the coordinator, the size and this index."""
    import jax
    from jax._src import clusters

    *found, devices = clusters.ClusterEnv.auto_detect_unset_distributed_params(
        None, None, None, None, method, round(timeout)
    )
    for setting in ("jax_cuda_visible_devices", "jax_rocm_visible_devices") if devices else ():
        jax.config.update(setting, ",".join(map(str, devices)))
    return tuple(found)


if __name__ == "__main__":
    _keep(sys.argv[1], *map(int, sys.argv[2:]))
