"""Estimating a step's time and memory on one device and with its batch split over many.

The figures come from a trace of the step and from a table of hardware, never from a clock, so
that a program and all the processes of a job choose alike each time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jflow.backends import costs
from jflow.backends.xla.device_map import Owner
from jflow.backends.xla.support import Support
from jflow.backends.xla.tracing import Trace
from jflow.distributed.dry_run import DryRun
from jflow.graph.context import Array, is_concrete
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment
from jflow.ir.values import Value, Variable
from jflow.runtime.segment import Segment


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


class Survey(DryRun):
    """The work of a segment, learnt by tracing it.

    A value is batched if it follows from a batch, unless it is a sum over the batch. That is taken
    to be anything with no dimensions or with the shape of a variable, and it must be all-reduced.
    """

    def __init__(self, segment: Segment, inputs: Sequence[Array], devices: int) -> None:
        super().__init__()
        self.flops, self.traffic, self.inputs = Amount(), Amount(), Amount()
        self.reduced: list[int] = []
        self._devices = devices
        self._shapes = {cell.shape for cell in segment.cells} | {()}
        self._parameters = set(segment.parameters)
        self._batches: list[Array] = []
        self._batched: set[Value] = set()
        self._spent: dict[Node, list[Value]] = {}
        self._live: dict[Value, int] = {}
        self._in_use = Amount()
        self._moments = [Amount()]
        self.platform = "any"  # The passes for one platform would disguise the batch.
        self.trace(segment, inputs)

    def begin(
        self, variables: Mapping[Variable, Array | None], lengths: dict[Any, int], pads: bool
    ) -> Trace:
        cx = _Surveyed(variables, self.platform, lengths)
        cx.survey = self
        return cx

    def enter(self, owner: Owner, value: Array) -> Array:
        shape = getattr(value, "shape", None)
        is_batch = bool(owner in self._parameters and shape and shape[0] >= self._devices)
        self._batches += [value] * is_batch
        self.inputs.add(_bytes(value), is_batch)
        return value

    def start(self, block: Block, env: Environment) -> None:
        """Note the block that is traced, unless it is nested in that one."""
        if not self._spent:
            self._spent = {node: spent for node, _, spent in block.schedule}
            self._batched = {
                v for v, given in env.items() if any(given is b for b in self._batches)
            }

    def measure(
        self, node: Node, inputs: list[Array], outputs: Sequence[Array], saving: float
    ) -> None:
        op, traits = node.op, node.op.definition
        if node not in self._spent or not op.size:
            return
        is_batched = not self._batched.isdisjoint(node.inputs + node.captures)
        is_stored = not (traits.forwards or traits.reshapes or traits.fills)
        if node.blocks:
            # Only the estimate for the tiers knows how many trips a loop makes.
            self.flops.add(saving / costs.SAVED_PER_FLOP, is_batched)
        elif is_stored and not traits.shape_only:
            self.flops.add(costs.flops(op, inputs, outputs), is_batched)
            touched = outputs if traits.peeks else [*inputs, *outputs]
            self.traffic.add(sum(map(_bytes, touched)), is_batched)
        if is_batched and op.writes:
            self.reduced.append(sum(map(_bytes, inputs)))
        for value, array in zip(node.outputs, outputs):
            if is_batched and getattr(array, "shape", None) not in self._shapes:
                self._batched.add(value)
            if is_stored:
                self._live[value] = _bytes(array)
                self._in_use.add(self._live[value], value in self._batched)
        sums = [array for value, array in zip(node.outputs, outputs) if value not in self._batched]
        if is_batched and (nbytes := sum(map(_bytes, sums))):
            self.reduced.append(nbytes)
        self._moments.append(dataclasses.replace(self._in_use))
        for value in self._spent[node]:
            self._in_use.add(-self._live.pop(value, 0), value in self._batched)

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


class _Surveyed(Trace):
    survey: Survey

    def evaluate(
        self, block: Block, env: Environment, support: Support | None = None
    ) -> list[Array]:
        self.survey.start(block, env)
        return super().evaluate(block, env, support)

    def apply(self, node: Node, inputs: list[Array]) -> Sequence[Array]:
        before = self.saving
        outputs = super().apply(node, inputs)
        self.survey.measure(node, inputs, outputs, self.saving - before)
        return outputs


def _bytes(value: Any) -> int:
    if is_concrete(value) or not hasattr(value, "aval"):
        return 0
    return value.size * value.dtype.itemsize
