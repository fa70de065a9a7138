"""The placement of a session in a job of many hosts, which keeps their replicas equal.

Work on variables runs on the whole mesh, after a check that every host is about to launch the same
program on the same unsplit values. Other work is each host's own affair.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jflow.distributed import urgency
from jflow.distributed.automatic import AutomaticPlacement
from jflow.distributed.hosts import shares
from jflow.distributed.hosts.job import digest
from jflow.distributed.layouts import OneDevice
from jflow.distributed.meshes import ASSIGNMENTS, MeshLayout, MeshPlacement, is_input_pipeline
from jflow.formats.checkpoints import store as checkpoints
from jflow.graph import errors
from jflow.graph.context import DEAD, Array, is_concrete
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS
from jflow.platform import peers
from jflow.runtime.placement import Layout, Owner
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Part, Segment
from jflow.runtime.steps import Read, Step, replaced
from jflow.runtime.store import Cell, as_numpy, is_scattered


class LockstepPlacement(MeshPlacement):
    def _make_mesh(self, devices: list[Any]) -> Any:
        mesh = super()._make_mesh(devices)
        if len({device.process_index for device in mesh.devices.flat}) < peers.job.size:
            raise ValueError(
                f"A mesh of {mesh.size} devices leaves out some of the {peers.job.size} processes, "
                f"which have {len(devices)} in all. Make it use them all."
            )
        return mesh

    def prepare(self, plan: Plan) -> None:
        super().prepare(plan)
        if not _variables(plan.steps):
            return
        plan.steps = replaced(plan.steps, _reads_for_saving(plan))
        fills = _only_fills(plan.steps)
        parts: list[Any] = [_Start(plan, fills)]
        for part in shares.joining(plan, self) if peers.job.own_data and not fills else plan.parts:
            written = dict.fromkeys(cell for step in part.steps for cell in step.writes)
            parts += [part, _Settle(plan, list(written), fills)] if written else [part]
        plan.parts = parts

    def is_urgent(self, segment: Segment, values: list[Array]) -> bool:
        return super().is_urgent(segment, values) or (
            self._is_joint(segment, values) and not _only_fills(segment.steps)
        )

    def _is_joint(self, segment: Segment, values: list[Array]) -> bool:
        if not peers.job.is_in_step() or is_input_pipeline(segment):
            return False
        is_spread = any(is_scattered(values[slot]) for slot in segment.inputs)
        return is_spread or bool(_variables(segment.steps)) or urgency.is_heavy(segment, values)

    def layout(self, segment: Segment, values: list[Array]) -> Layout:
        if not self._is_joint(segment, values):
            return _OwnDevice(self.mesh.local_devices[0], "one device of each host")
        chosen: Any = self._mesh_layout(segment, values)
        return _Checked(self, segment, values, chosen)


class AutomaticLockstepPlacement(LockstepPlacement, AutomaticPlacement):
    pass


def _variables(steps: Sequence[Step]) -> list[Cell]:
    return [cell for step in steps for cell in step.reads if cell.op.type in VARIABLE_OPS]


def _only_fills(steps: Sequence[Step]) -> bool:
    """Say whether steps initialize or restore: they assign, and nothing else changes state."""
    writers = [step for step in steps if step.writes]
    return bool(writers) and all(
        step.op.type in ASSIGNMENTS and _is_first_value(step.op) for step in writers
    )


def _is_first_value(assignment: Any) -> bool:
    source = assignment.inputs[1].op
    while source.type in ("Identity", "Reshape"):
        source = source.inputs[0].op
    variable = assignment.inputs[0]._variable
    is_initializer = variable is not None and assignment.name == f"{variable.name}/Assign"
    return is_initializer or source.type.startswith(("Restore", "Const", "Placeholder"))


def _activity(steps: Sequence[Step]) -> str:
    return f"a step of {len(steps)} ops that ends with '{steps[-1].op.name}'"


class _Start(Part):
    """Gives every host process 0's random state, and its initial values."""

    def __init__(self, plan: Plan, fills: bool) -> None:
        super().__init__(plan.frame, [], ())
        self._activity = f"the start of {_activity(plan.steps)}"
        self._fills = fills
        self._counters = list(dict.fromkeys(c for step in plan.steps for c in step.counters))
        written = {cell.op for step in plan.steps for cell in step.writes}
        listed = plan.steps[-1].op.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        self._shared = [variable.op for variable in listed if variable.op in written]

    def run(self, cx: Any, values: list[Array]) -> None:
        if not peers.job.is_in_step():
            for op in self._shared:
                problem = "cannot be changed by a background thread: on many hosts, jflow supports "
                problem += "training only from the main thread."
                raise errors.UnimplementedError(None, op, op._explain(problem))
            return
        if self._counters:
            _take_from_first(self._activity, self._counters)
            self._counters = []
        if self._fills:
            slots = [s for s, v in enumerate(values) if is_concrete(v) and not v.dtype.hasobject]
            for slot, value in zip(
                slots, peers.job.from_first(self._activity, [values[slot] for slot in slots])
            ):
                values[slot] = value
                if self.frame.values[slot] is not None:
                    self.frame.values[slot] = value


def _take_from_first(activity: str, cells: list[Cell]) -> None:
    own = [cell.read() for cell in cells]
    for cell, old, new in zip(cells, own, peers.job.from_first(activity, own)):
        if new is not old:
            cell.write(new)


class _Settle(Part):
    """Compares the variables that each host's interpreter has just written for itself."""

    def __init__(self, plan: Plan, cells: list[Cell], fills: bool) -> None:
        super().__init__(plan.frame, [], ())
        self._activity = f"the end of {_activity(plan.steps)}"
        self._cells, self._fills = cells, fills

    def run(self, cx: Any, values: list[Array]) -> None:
        cells = [cell for cell in self._cells if cell.device is None and cell.initialized]
        if not (cells and peers.job.is_in_step()):
            return
        if self._fills:
            _take_from_first(self._activity, cells)
        else:
            digests = {f"'{cell.op.name}'": digest(cell.read()) for cell in cells}
            peers.job.require_equal(self._activity, digests)


class _ReadShards(Read):
    """Leaves a sharded variable where it is, for each host to save its own parts."""

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        if is_scattered(self.cell.device) and checkpoints.takes_shards(self.cell.device.dtype):
            return (self.cell.device,)
        return super().evaluate(cx, values)


def _reads_for_saving(plan: Plan) -> dict[Step, Step]:
    saved = {slot for step in plan.steps if step.op.type == "SaveV2" for slot in step.inputs}
    saved.difference_update(
        plan.fetches, *(step.inputs for step in plan.steps if step.op.type != "SaveV2")
    )
    reads = (step for step in plan.steps if isinstance(step, Read) and step.outputs[0] in saved)
    return {read: _ReadShards(read.cell, read.outputs) for read in reads}


def _crossing(values: list[Array], is_foreign: Callable[[Any], bool]) -> list[Array]:
    """Take arrays between one host and all by way of NumPy: `device_put` is a collective."""

    def moved(leaf: Any) -> Any:
        return as_numpy(leaf) if isinstance(leaf, jax.Array) and is_foreign(leaf) else leaf

    return jax.tree.map(moved, values)


class _OwnDevice(OneDevice):
    def caller(self, jitted: Any, executable: Any, owners: list[Owner]) -> Callable[..., Any]:
        launch = super().caller(jitted, executable, owners)
        return lambda *groups: launch(
            *_crossing(list(groups), lambda array: not array.is_fully_addressable)
        )


class _Checked(MeshLayout):
    """A mesh layout whose every launch the hosts agree on first."""

    def __init__(
        self, placement: MeshPlacement, segment: Segment, values: list[Array], chosen: MeshLayout
    ) -> None:
        super().__init__(placement, segment, chosen._replicas > 1, chosen._remark)
        self._frame = segment.frame
        shapes = [list(np.shape(values[slot])) for slot in segment.inputs]
        self._activity = f"{_activity(segment.steps)}, on inputs {shapes}"
        fixed = (slot for slot in (*segment.constants, *segment.keyed) if values[slot] is not DEAD)
        self._unchecked = {self._name(slot): digest(as_numpy(values[slot])) for slot in fixed}

    def _name(self, slot: int) -> str:
        tensor = self._frame.tensors[slot]
        return f"the value in slot {slot}" if tensor is None else f"'{tensor.name}'"

    def caller(self, jitted: Any, executable: Any, owners: list[Owner]) -> Callable[..., Any]:
        launch = super().caller(jitted, executable, owners)

        def call(donated: list[Array], others: list[Array]) -> Any:
            groups = [donated, others]
            if peers.job.size > 1:
                groups = _crossing(groups, lambda array: array.is_fully_addressable)
            digests = dict(self._unchecked)
            for owner, value in zip(owners, [*groups[0], *groups[1]]):
                is_input = isinstance(owner, int) and is_concrete(value)
                if is_input and self.sharding(owner, value.shape).is_fully_replicated:
                    digests[self._name(owner)] = digest(value)  # type: ignore[arg-type]
            peers.job.require_equal(self._activity, digests)
            self._unchecked = {}
            with peers.job.collective():
                return jax.block_until_ready(launch(*groups))

        return call
