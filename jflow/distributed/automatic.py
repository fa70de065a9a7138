"""`mesh="auto"`: the fastest placement that fits, by the cost model.

Variables are replicated until memory runs short, and then the largest are sharded. Each step then
runs on one device or has its batch split over all, whichever is estimated to end sooner.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jflow.backends.xla.device_map import DeviceMap
from jflow.distributed import cost_model, listing
from jflow.distributed.devices import Devices
from jflow.distributed.meshes import MeshMap, MeshPlacement
from jflow.distributed.report import amount
from jflow.distributed.strategy import Strategy
from jflow.distributed.variables import MODEL, whole_bytes
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.graph.graph import Graph
from jflow.ir.primitives import DATA, READ
from jflow.runtime.segment import Segment


class AutomaticPlacement(MeshPlacement):
    def __init__(self, graph: Graph, strategy: Strategy, devices: Devices) -> None:
        super().__init__(graph, strategy, devices)
        first = self.mesh.local_devices[0]
        self._hardware = cost_model.HARDWARE.get(first.platform, cost_model.HARDWARE["gpu"])
        self._limit = strategy.memory_limit or listing.memory_limit(first) or math.inf

    def _make_mesh(self, devices: list[Any]) -> Mesh:
        # With a model axis of one, a script that names it still runs.
        return Mesh(np.array(devices).reshape(-1, 1), (DATA, MODEL))

    def _refresh(self) -> None:
        super()._refresh()
        self._make_room(0)

    def is_urgent(self, segment: Segment, inputs: Sequence[Array]) -> bool:
        is_urgent = super().is_urgent(segment, inputs)
        if not is_urgent and self._limit < math.inf:
            self.device_map(segment, inputs)  # A step that cannot fit should fail at its first run.
        return is_urgent

    def _mesh_map(self, segment: Segment, inputs: Sequence[Array]) -> DeviceMap:
        count = self.mesh.size
        survey = cost_model.Survey(segment, inputs, count)
        need = {n: 0 if _only_fills(segment) else survey.working_bytes(n) for n in (1, count)}
        self._make_room(need[count])
        fitting = [n for n in need if self._held() + need[n] <= self._limit]
        seconds = {n: survey.seconds(self._hardware, n) for n in fitting}
        best = min(seconds, key=seconds.__getitem__)
        remark = f", by an estimate of {seconds[best] * 1e3:.2g} ms"
        remark += f" and {amount(self._held() + need[best])} a device"
        if best > 1:
            return MeshMap(self, segment, True, f" with the batch split{remark}")
        if self.has_sharded_variable(segment) or self.mesh.is_multi_process:
            return MeshMap(self, segment, False, f" with the batch whole{remark}")
        return self.one_device(remark)

    def _held(self) -> int:
        return sum(map(self.shardings.bytes_on_a_device, self.shardings.variables.values()))

    def _make_room(self, working: float) -> None:
        """Shard variables, the largest first, until `working` more bytes fit on a device."""
        shardings = self.shardings
        largest = sorted(shardings.variables.values(), key=whole_bytes)
        before = set(shardings.spread)
        while (held := self._held()) + working > self._limit:
            if not largest:
                shardings.spread = before
                raise self._too_large(held, working)
            shardings.spread.add(shardings.primary(largest.pop()))

    def _too_large(self, held: float, working: float) -> errors.OpError:
        step = f" and the step {amount(working)} more" if working else ""
        message = (
            f"The model fits under no placement. Sharded over all {self.mesh.size} devices, its "
            f"variables take {amount(held)} on each{step}, but the limit is {amount(self._limit)}."
            "\nUse more devices, a smaller model or batch, or a higher memory_limit."
        )
        return errors.ResourceExhaustedError(None, None, message)


def _only_fills(segment: Segment) -> bool:
    """Say whether a segment initializes or restores, so that its values lie as variables do."""
    ops = [node.op for node in segment.nodes if node.op.reads]
    reads = any(op.definition is READ and op.reads[0].initialized for op in ops)
    writers = [op for op in ops if op.writes]
    return bool(writers) and all(op.definition.assigns for op in writers) and not reads
