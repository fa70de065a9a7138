"""Choosing the placement of a new session."""

from __future__ import annotations

from typing import Any

from jflow.distributed.devices import Devices
from jflow.distributed.pinning import PinnedPlacement
from jflow.distributed.strategy import AUTO, Strategy, default_strategy
from jflow.graph.graph import Graph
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
    if strategy is None:
        return PinnedPlacement(devices)
    # These import JAX.
    from jflow.distributed.automatic import AutomaticPlacement
    from jflow.distributed.meshes import MeshPlacement

    kind = AutomaticPlacement if strategy.mesh == AUTO else MeshPlacement
    return kind(graph, strategy, devices)
