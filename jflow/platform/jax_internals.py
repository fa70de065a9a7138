"""Every use of JAX's private API. `scripts/test-jax` checks it on the oldest and the newest JAX.

Importing this module does not import JAX. It imports nothing of jflow either, since the process
that keeps the coordination service loads it by its path.
"""

from __future__ import annotations

import functools
import logging
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple, Protocol

MODULES_THAT_DRAW = ("jax._src.clusters.k8s_cluster",)
"""Modules that take a number from a global random generator as they are imported."""

LOGGER = logging.getLogger("jax._src")
COMPILER_LOGGER = logging.getLogger("jax._src.compiler")


def missed_cache_file(record: logging.LogRecord) -> str | None:
    """Name the file of the compilation cache that `COMPILER_LOGGER` reports it could not load."""
    is_miss = str(record.msg).startswith("PERSISTENT COMPILATION CACHE MISS")
    return f"{record.args[-1]}-cache" if is_miss and isinstance(record.args, tuple) else None


def has_started() -> bool:
    """Say whether XLA has started, or is starting on some thread.

    It does not wait for JAX's lock, whose holder does not exist in a forked child.
    """
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is None:
        return False
    return bridge._backend_lock.locked() or bridge.backends_are_initialized()


def register_symbolic_size(kind: type, abstract_value: object) -> None:
    """Have JAX take an object that has `dimension_as_value` for an integer, as it does its own."""
    from jax._src import core, dtypes

    core.pytype_aval_mappings[kind] = lambda _: abstract_value
    dtypes.register_weak_scalar_type(kind)
    dtypes.python_scalar_types.add(kind)
    dtypes.python_scalar_types_to_dtypes[kind] = dtypes.python_scalar_types_to_dtypes[int]
    # JAX 0.10.0 has only the dictionary.
    register = getattr(dtypes, "register_canonicalize_value_handler", None)
    (register or dtypes.canonicalize_value_handlers.__setitem__)(kind, lambda size: size)


# The service and the client behind `jax.distributed`


class Client(Protocol):
    """A failed call raises a RuntimeError whose message starts with the status code."""

    def connect(self) -> None: ...

    def shutdown(self) -> None: ...

    def key_value_set_bytes(self, key: str, value: bytes, /) -> None: ...

    def key_value_try_get_bytes(self, key: str, /) -> bytes: ...

    def blocking_key_value_get_bytes(self, key: str, milliseconds: int, /) -> bytes: ...

    def key_value_increment(self, key: str, amount: int, /) -> int: ...

    def key_value_delete(self, key: str, /) -> None: ...

    def get_live_nodes(self, indices: Sequence[int], /) -> dict[int, int]: ...


def start_service(address: str, size: int, heartbeat_seconds: int, timeout: int) -> object:
    """Serve until the result is freed. The service reports a death only to those who ask."""
    from jaxlib import _jax

    return _jax.get_distributed_runtime_service(
        address,
        size,
        heartbeat_timeout=heartbeat_seconds,
        cluster_register_timeout=timeout,
        recoverable=True,
    )


def stragglers(service_log: str) -> list[int]:
    """List some processes that had not connected in time, as only the service's log tells."""
    reports = service_log.split("timed out task names:")[1:]
    lines = reports[-1].splitlines()[1:] if reports else []
    found = (re.fullmatch(r"(?:/job:\S+:)?(\d+)", line.strip()) for line in lines)
    return sorted({int(match[1]) for match in found if match})


def make_client(address: str, index: int, heartbeat_seconds: int, timeout: int) -> Client:
    from jaxlib import _jax

    return _jax.get_distributed_runtime_client(
        address,
        index,
        init_timeout=timeout,
        heartbeat_timeout=heartbeat_seconds,
        shutdown_on_destruction=False,
        use_compression=False,
        # jaxlib cannot convert this callback's argument, so it is never called. The attempt turns
        # a failure to connect into a RuntimeError, where the default would abort the process.
        missed_heartbeat_callback=print,
    )


def span_devices(client: Client, address: str, index: int, size: int, own_host: str) -> None:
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


def forget(client: Client) -> None:
    """Keep JAX from disconnecting a second time at exit."""
    distributed = sys.modules.get("jax._src.distributed")
    if distributed is not None and distributed.global_state.client is client:
        distributed.global_state.client = None


class Cluster(NamedTuple):
    coordinator: str | None
    size: int | None
    process_index: int | None
    local_devices: Sequence[int] | None


def detect_cluster(method: str, timeout: int) -> Cluster:
    """Ask one of JAX's cluster environments, such as "slurm", about this process."""
    from jax._src import clusters

    detect = clusters.ClusterEnv.auto_detect_unset_distributed_params
    return Cluster(*detect(None, None, None, None, method, timeout))
