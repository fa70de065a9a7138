"""Estimating a step's time and memory on one device and with its batch split over many.

The figures come from a trace of the step and from a table of hardware, never from a clock, so
that a program and all the processes of a job choose alike each time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from jflow.distributed import urgency
from jflow.graph import registry
from jflow.graph.context import Array, is_concrete
from jflow.runtime import costs
from jflow.runtime.segment import Segment
from jflow.runtime.steps import KernelStep, Read, Step


@dataclasses.dataclass(frozen=True)
class Hardware:
    """Round figures for a device: rates are per second, and delays in seconds.

    Attributes:
      is_shared: the devices are virtual, and divide one processor among them.
    """

    flops: float
    memory_bytes: float
    link_bytes: float
    collective_delay: float
    launch_delay: float
    is_shared: bool = False


HARDWARE = {
    "cpu": Hardware(2e11, 2e10, 5e9, 5e-5, 3e-5, is_shared=True),
    "gpu": Hardware(1e13, 7e11, 5e10, 1e-5, 1e-5),
    "tpu": Hardware(4e13, 8e11, 9e10, 3e-6, 1e-5),
}

# XLA makes no copy for these.
_VIEWS = ("Reshape", "Squeeze", "ExpandDims", "Identity", "Fill", "Tile", "ZerosLike")


@dataclasses.dataclass
class Amount:
    """Something that has a part which shrinks when the batch is split, and one which does not."""

    batched: float = 0.0
    whole: float = 0.0

    def add(self, amount: float, is_batched: bool) -> None:
        self.batched += amount * is_batched
        self.whole += amount * (not is_batched)

    def each(self, replicas: int) -> float:
        return self.batched / replicas + self.whole


class Survey(urgency.Rehearsal):
    """The work of a segment, learnt by tracing it.

    A value is batched if it follows from a batch, unless it is a sum over the batch. That is taken
    to be anything with no dimensions or with the shape of a variable, and it must be all-reduced.
    """

    def __init__(self, segment: Segment, values: list[Array], devices: int) -> None:
        super().__init__()
        self.flops, self.traffic, self.inputs = Amount(), Amount(), Amount()
        self.reduced: list[int] = []
        self._devices, self._spent = devices, dict(segment.ordered)
        self._shapes = {cell.shape for cell in segment.cells} | {()}
        self._batches, self._batched = set(segment.inputs), set[int]()
        self._live: dict[int, int] = {}
        self._in_use = Amount()
        self._moments = [Amount()]
        self.rewrite = self._measure
        urgency.rehearse(segment, values, self)

    def enter(self, slot: int, value: Array) -> Array:
        shape = getattr(value, "shape", None)
        if slot in self._batches and shape and shape[0] >= self._devices:
            self._batched.add(slot)
        self.inputs.add(_bytes(value), slot in self._batched)
        return value

    def _measure(self, cx: Any, step: Step, inputs: list[Array]) -> Sequence[Array]:
        before = cx.saving
        outputs = step.evaluate(cx, inputs)
        if step not in self._spent or isinstance(step, Read):
            return outputs
        is_batched = not self._batched.isdisjoint(step.inputs)
        if isinstance(step, KernelStep):
            self._count_work(cx, step, inputs, outputs, is_batched)
        else:
            # Only the estimate for the tiers knows how many trips a loop makes.
            self.flops.add((cx.saving - before) / costs.SAVED_PER_FLOP, is_batched)
        if is_batched and step.writes:
            self.reduced.append(sum(map(_bytes, inputs)))
        for slot, value in zip(step.outputs, outputs):
            if is_batched and getattr(value, "shape", None) not in self._shapes:
                self._batched.add(slot)
            if step.op.type not in _VIEWS:
                self._live[slot] = _bytes(value)
                self._in_use.add(self._live[slot], slot in self._batched)
        sums = [v for slot, v in zip(step.outputs, outputs) if slot not in self._batched]
        if is_batched and (nbytes := sum(map(_bytes, sums))):
            self.reduced.append(nbytes)
        self._moments.append(dataclasses.replace(self._in_use))
        for slot in self._spent[step]:
            self._in_use.add(-self._live.pop(slot, 0), slot in self._batched)
        return outputs

    def _count_work(
        self, cx: Any, step: KernelStep, inputs: list[Array], outputs: Any, is_batched: bool
    ) -> None:
        kernel = step.kernel
        if kernel.flops is not None:
            flops = registry.bind(kernel.flops, step.op)(*step.arguments(cx, inputs), outputs)
            self.flops.add(flops, is_batched)
        if not (kernel.shape_only or step.op.type in _VIEWS):
            touched = outputs if kernel.peeks else [*inputs, *outputs]
            self.traffic.add(sum(map(_bytes, touched)), is_batched)

    def seconds(self, hardware: Hardware, replicas: int) -> float:
        crowding = replicas if hardware.is_shared else 1
        work = self.flops.each(replicas) / hardware.flops
        work += self.traffic.each(replicas) / hardware.memory_bytes
        # In a ring, each device sends nearly twice the bytes that are reduced.
        talk = 2 * (replicas - 1) / replicas * sum(self.reduced) / hardware.link_bytes
        talk += hardware.collective_delay * len(self.reduced) * (replicas > 1)
        return work * crowding + talk + hardware.launch_delay * replicas

    def working_bytes(self, replicas: int) -> float:
        """Estimate what a device holds at the step's fullest, apart from the variables."""
        return self.inputs.each(replicas) + max(each.each(replicas) for each in self._moments)


def _bytes(value: Any) -> int:
    if is_concrete(value) or not hasattr(value, "aval"):
        return 0
    return value.size * value.dtype.itemsize
