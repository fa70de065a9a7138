"""The placement of a session in a job of many hosts, which keeps their replicas equal.

Work on variables runs on the whole mesh, after a check that every host is about to launch the same
program on the same unsplit values. Other work is each host's own affair.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jflow.backends.cells import as_numpy, is_scattered
from jflow.backends.xla.device_map import DeviceMap, Owner
from jflow.distributed import dry_run
from jflow.distributed.automatic import AutomaticPlacement
from jflow.distributed.device_maps import OneDevice
from jflow.distributed.hosts import shares
from jflow.distributed.hosts.job import digest
from jflow.distributed.meshes import MeshMap, MeshPlacement
from jflow.graph import errors
from jflow.graph.context import DEAD, Array, Context, is_concrete
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.ir.blocks import Block, Node, last_operation
from jflow.ir.evaluator import Environment
from jflow.ir.op import Op
from jflow.ir.primitives import primitive
from jflow.ir.rewriting import Builder
from jflow.ir.values import Kind, Origin, Value, Variable
from jflow.platform import peers
from jflow.runtime.execution import Execution
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment


class LockstepPlacement(MeshPlacement):
    def _make_mesh(self, devices: list[Any]) -> Any:
        mesh = super()._make_mesh(devices)
        if len({device.process_index for device in mesh.devices.flat}) < peers.job.size:
            raise ValueError(
                f"A mesh of {mesh.size} devices leaves out some of the {peers.job.size} processes, "
                f"which have {len(devices)} in all. Make it use them all."
            )
        return mesh

    def rewrite(self, block: Block) -> Block:
        if peers.job is None:
            message = "This session was made before hvd.init() or a fork. Make a new one."
            raise errors.FailedPreconditionError(None, None, message)
        block = super().rewrite(block)
        return _with_first_values(block) if _only_fills(block) else block

    def prepare(self, plan: Plan) -> None:
        super().prepare(plan)
        if not _has_variables(plan.block):
            return
        fills = _only_fills(plan.block)
        parts: list[Part] = [_Start(plan)]
        for part in shares.joining(plan, self) if peers.job.own_data and not fills else plan.parts:
            written = part.block.writes
            parts += [part, _Agree(plan, written, fills)] if written else [part]
        plan.parts = parts

    def is_urgent(self, segment: Segment, inputs: Sequence[Array]) -> bool:
        return super().is_urgent(segment, inputs) or (
            self._is_joint(segment, inputs) and not _only_fills(segment.block)
        )

    def _is_joint(self, segment: Segment, inputs: Sequence[Array]) -> bool:
        if not peers.job.is_in_step() or segment.is_input_pipeline:
            return False
        is_spread = any(map(is_scattered, inputs))
        return is_spread or _has_variables(segment.block) or dry_run.is_heavy(segment, inputs)

    def device_map(self, segment: Segment, inputs: Sequence[Array]) -> DeviceMap:
        if not self._is_joint(segment, inputs):
            return _OwnDevice(self.mesh.local_devices[0], "one device of each host")
        chosen: Any = self._mesh_map(segment, inputs)
        return _Checked(self, segment, inputs, chosen)


class AutomaticLockstepPlacement(LockstepPlacement, AutomaticPlacement):
    pass


def _has_variables(block: Block) -> bool:
    return any(cell.op.type in VARIABLE_OPS for cell in block.reads)


def _only_fills(block: Block) -> bool:
    """Say whether a block initializes or restores: it assigns, and nothing else changes state."""
    writers = [node.op for node in block.nodes if node.op.writes]
    return bool(writers) and all(
        op.definition.assigns and _is_first_value(op.source) for op in writers
    )


def _is_first_value(assignment: Operation) -> bool:
    source = assignment.inputs[1].op
    while source.type in ("Identity", "Reshape"):
        source = source.inputs[0].op
    variable = assignment.inputs[0]._variable
    is_initializer = variable is not None and assignment.name == f"{variable.name}/Assign"
    return is_initializer or source.type.startswith(("Restore", "Const", "Placeholder"))


def _activity(block: Block) -> str:
    return f"a step of {block.size} ops that ends with '{last_operation(block.nodes).name}'"


def _with_first_values(block: Block) -> Block:
    """Give every host process 0's constants and feeds, from which initial values are made."""
    given = [v for v in (*block.parameters, *block.constants) if v.kind is Kind.NUMBERS]
    if not given:
        return block
    attrs = {"activity": f"the start of {_activity(block)}"}
    op = Op(FROM_FIRST_HOST, last_operation(block.nodes), attrs, len(given), [None] * len(given))
    outputs = tuple(Value(v.dtype, v.shape, v.kind, Origin.DATA, v.tensor) for v in given)
    builder = Builder(lambda builder, node: None)
    for old, new in zip(given, outputs):
        builder.substitute(old, new)
    rest = builder.rewrite(block)
    nodes = [Node(op, tuple(given), outputs), *rest.nodes]
    return Block(block.parameters, nodes, rest.results, rest.after)


@primitive("FromFirstHost", host=True, stateful=True)
def FROM_FIRST_HOST(cx: Context, *values: Array, activity: str) -> list[Array]:
    return peers.job.from_first(activity, list(values)) if peers.job.is_in_step() else list(values)


class _Start(Part):
    """Gives every host process 0's random state."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.planner, (), ())
        self._activity = f"the start of {_activity(plan.block)}"
        self._counters = plan.block.counters
        written = {cell.op for cell in plan.block.writes}
        listed = last_operation(plan.block.nodes).graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        self._shared = [variable.op for variable in listed if variable.op in written]

    def run(self, cx: Execution, env: Environment) -> None:
        if not peers.job.is_in_step():
            for op in self._shared:
                problem = "cannot be changed by a background thread: on many hosts, jflow supports "
                problem += "training only from the main thread."
                raise errors.UnimplementedError(None, op, op._explain(problem))
            return
        if self._counters:
            _take_from_first(self._activity, self._counters)
            self._counters = []


def _take_from_first(activity: str, cells: Sequence[Variable]) -> None:
    own = [cell.read() for cell in cells]
    for cell, old, new in zip(cells, own, peers.job.from_first(activity, own)):
        if new is not old:
            cell.write(new)


class _Agree(Part):
    """Compares the variables that each host's interpreter has just written for itself."""

    def __init__(self, plan: Plan, cells: Sequence[Any], fills: bool) -> None:
        super().__init__(plan.planner, (), ())
        self._activity = f"the end of {_activity(plan.block)}"
        self._cells, self._fills = cells, fills

    def run(self, cx: Execution, env: Environment) -> None:
        cells = [cell for cell in self._cells if cell.device is None and cell.initialized]
        if not (cells and peers.job.is_in_step()):
            return
        if self._fills:
            _take_from_first(self._activity, cells)
        else:
            digests = {f"'{cell.op.name}'": digest(cell.read()) for cell in cells}
            peers.job.require_equal(self._activity, digests)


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


def _name(value: Value, number: int) -> str:
    return f"the program's value {number}" if value.tensor is None else f"'{value.tensor.name}'"


class _Checked(MeshMap):
    """A mesh map whose every launch the hosts agree on first."""

    def __init__(
        self,
        placement: MeshPlacement,
        segment: Segment,
        inputs: Sequence[Array],
        chosen: MeshMap,
    ) -> None:
        super().__init__(placement, segment, chosen._replicas > 1, chosen._remark)
        shapes = [list(np.shape(value)) for value in inputs]
        self._activity = f"{_activity(segment.block)}, on inputs {shapes}"
        fixed = segment.block.constants | {
            segment.parameters[at]: inputs[at] for at in segment.concrete
        }
        self._unchecked = {
            _name(value, number): digest(as_numpy(array))
            for number, (value, array) in enumerate(fixed.items())
            if array is not DEAD
        }

    def caller(self, jitted: Any, executable: Any, owners: list[Owner]) -> Callable[..., Any]:
        launch = super().caller(jitted, executable, owners)

        def call(donated: list[Array], others: list[Array]) -> Any:
            groups = [donated, others]
            if peers.job.size > 1:
                groups = _crossing(groups, lambda array: array.is_fully_addressable)
            digests = dict(self._unchecked)
            for number, (owner, value) in enumerate(zip(owners, [*groups[0], *groups[1]])):
                is_input = isinstance(owner, Value) and is_concrete(value)
                if is_input and self.sharding(owner, value.shape).is_fully_replicated:
                    digests[_name(owner, number)] = digest(value)  # type: ignore[arg-type]
            peers.job.require_equal(self._activity, digests)
            self._unchecked = {}
            with peers.job.collective():
                return jax.block_until_ready(launch(*groups))

        return call
