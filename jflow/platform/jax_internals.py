"""Every use of JAX's private API. `scripts/test-jax` checks it on the oldest and the newest JAX.

Importing this module does not import JAX. It imports nothing of jflow either, so that its tests
need only JAX.
"""

from __future__ import annotations

import logging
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
    return is_starting() or bool(getattr(bridge, "_backends", None))


def is_starting() -> bool:
    """Say whether some thread may be starting XLA, which in a job waits for every process."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    lock = getattr(bridge, "_backend_lock", None)
    return lock is not None and lock.locked() and getattr(bridge, "_default_backend", None) is None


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


# The job's links tell who has died, so the service need never give up on a process.
_HEARTBEAT_SECONDS = 1_000_000


class Service(Protocol):
    def shutdown(self) -> None: ...


class Client(Protocol):
    """A failed call raises a RuntimeError."""

    def connect(self) -> None: ...


def start_service(address: str, size: int, timeout: int) -> Service:
    from jaxlib import _jax

    return _jax.get_distributed_runtime_service(
        address,
        size,
        heartbeat_timeout=_HEARTBEAT_SECONDS,
        cluster_register_timeout=timeout,
    )


def make_client(address: str, index: int, timeout: int) -> Client:
    from jaxlib import _jax

    return _jax.get_distributed_runtime_client(
        address,
        index,
        init_timeout=timeout,
        heartbeat_timeout=_HEARTBEAT_SECONDS,
        shutdown_on_destruction=False,
        use_compression=False,
        # jaxlib cannot convert this callback's argument, so it is never called. The attempt turns
        # a failure to connect into a RuntimeError, where the default would abort the process.
        missed_heartbeat_callback=print,
    )


def span_devices(client: Client, address: str, index: int, size: int, own_host: str) -> None:
    """Have JAX start with the devices of all processes. Gloo listens on `own_host` only."""
    from jax._src import distributed, xla_bridge
    from jaxlib import _jax

    def make_cpu_client() -> object:
        gloo = _jax.make_gloo_tcp_collectives(client, hostname=own_host)
        return xla_bridge.make_cpu_client(gloo)

    state = distributed.global_state
    state.client, state.coordinator_address = client, address
    state.process_id, state.num_processes = index, size
    xla_bridge.register_backend_factory("cpu", make_cpu_client, fail_quietly=False)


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


def detect_cluster(method: str, timeout: float) -> Cluster:
    """Ask one of JAX's cluster environments, such as "slurm", about this process."""
    from jax._src import clusters

    detect = clusters.ClusterEnv.auto_detect_unset_distributed_params
    return Cluster(*detect(None, None, None, None, method, round(timeout)))
