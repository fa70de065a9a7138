"""Choosing the placement of a new session."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.distributed.devices import Devices
from jflow.distributed.pinning import PinnedPlacement
from jflow.distributed.strategy import AUTO, Strategy, default_strategy
from jflow.graph.graph import Graph
from jflow.ops.replicas.markers import OUTPUT
from jflow.platform import peers
from jflow.runtime.placement import Placement


def make_placement(graph: Graph, mesh: Any, config: Any) -> Placement:
    if mesh is None:
        strategy = default_strategy()
    else:
        strategy = mesh if isinstance(mesh, Strategy) else Strategy(mesh)
    devices = Devices(config)
    if peers.job is not None:
        from jflow.distributed.hosts import lockstep

        strategy = strategy or Strategy({"data": len(devices.for_mesh())})
        if strategy.mesh == AUTO:
            return lockstep.AutomaticLockstepPlacement(graph, strategy, devices)
        return lockstep.LockstepPlacement(graph, strategy, devices)
    strategy = (
        strategy or _over_named(graph._mesh_devices, devices) or _over_replicas(graph, devices)
    )
    if strategy is None:
        return PinnedPlacement(devices)
    # These import JAX.
    from jflow.distributed.automatic import AutomaticPlacement
    from jflow.distributed.meshes import MeshPlacement

    kind = AutomaticPlacement if strategy.mesh == AUTO else MeshPlacement
    return kind(graph, strategy, devices)


def _over_named(names: Sequence[str], devices: Devices) -> Strategy | None:
    """Make a mesh of the devices that stand for those of a `tf.distribute` strategy."""
    resolved = [devices.resolve(name)[0] or devices.default for name in names]
    found = list(dict.fromkeys(devices.by_name[name] for name in resolved))
    if len(found) < 2 or len({kind for kind, _ in resolved}) > 1:
        return None
    from jax.sharding import Mesh

    return Strategy(Mesh(np.array(found), ("data",)))


def _over_replicas(graph: Graph, devices: Devices) -> Strategy | None:
    """Spread a graph's `tf.tpu.replicate` over as many devices as divide its replicas."""
    counts = [len(op.outputs) for op in graph.get_operations() if op.type == OUTPUT]
    replicas = max(counts, default=1)
    size = math.gcd(replicas, len(devices.for_mesh())) if replicas > 1 else 1
    return Strategy({"data": size}) if size > 1 else None
