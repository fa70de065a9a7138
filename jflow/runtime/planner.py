"""Making a plan from a graph: a step for each op, and a nested plan for each body and branch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from jflow.graph import collector, errors, registry
from jflow.graph.operation import SWITCH_OPS, VARIABLE_OPS, Operation
from jflow.graph.regions import Branch, Conditional, Loop, Region
from jflow.graph.subgraph import Item, Node, Subgraph
from jflow.graph.tensor import Tensor
from jflow.runtime import ordering, overlap, scheduling
from jflow.runtime.concreteness import Origin, Origins, spread_demand
from jflow.runtime.conditional_step import ConditionalStep
from jflow.runtime.evaluator import blamed, too_deep
from jflow.runtime.loop_step import LoopStep
from jflow.runtime.placement import AXES
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Frame
from jflow.runtime.steps import KernelStep, Read, Step, concrete_positions, ref_positions
from jflow.runtime.store import Store

_ALIASES = ("Identity", "StopGradient", "Snapshot", "RefIdentity", "ReadVariableOp")
_PASS_FLOWS = {*_ALIASES, "Add", "AddV2", "AddN", "ZerosLike", "Switch", "Merge"}
_PASS_FLOWS |= {"CondResult", "LoopVariable", "LoopResult"}
_ARRAY_WRITES = ("TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3")
_FLOW_NAMES = ("flow", "flow_in", "flow_out", "handle", "grad_handle", "history")


@collector.paused()
def make_plan(
    store: Store,
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Sequence[Operation] = (),
    region: Region | None = None,
    done: Collection[Item] = (),
) -> Plan:
    """Plan to compute `fetches` and run `targets`, without running again what is `done`."""
    try:
        planner = Planner(store, feeds, [*fetches, *targets], region, done)
        return planner.plan(region, feeds, fetches, planner.subgraph.nodes[region])
    except RecursionError:
        raise too_deep() from None


class Planner:
    """What the plan of a run shares with the plans nested in it."""

    def __init__(
        self,
        store: Store,
        feeds: Sequence[Tensor],
        results: Sequence[Item],
        root: Region | None,
        done: Collection[Item],
    ) -> None:
        self.store = store
        self.fed = _with_aliases(feeds)
        # As in TensorFlow, to wait for an op whose outputs are all fed is to wait for nothing.
        replaced = [t.op for t in self.fed if all(output in self.fed for output in t.op.outputs)]
        self.subgraph = Subgraph(results, {*self.fed, *replaced, *done}, root)
        _check_kernels(self.subgraph.ops)
        self.origins = Origins(self.fed)
        self.flows = _flows(self.subgraph.ops)
        self.needs_guards = _may_wait_for_dead_ops(self.subgraph)

    def is_variable(self, tensor: Tensor) -> bool:
        return tensor._variable is not None and tensor not in self.fed

    def is_text(self, tensor: Tensor) -> bool:
        """Say whether a tensor holds strings or another kind of value that XLA lacks."""
        if tensor.dtype._numpy.kind != "O" or tensor in self.flows:
            return False
        return not self.is_variable(tensor) or tensor._variable._attrs["dtype"].name == "string"  # type: ignore[union-attr]

    def is_stray_write(self, op: Operation) -> bool:
        """Say whether `op` writes a TensorArray that is then read through an earlier flow."""
        needed = self.subgraph.ops
        return op.type in _ARRAY_WRITES and not any(u in needed for u in op.outputs[0]._consumers)

    def plan(
        self,
        region: Region | None,
        feeds: Sequence[Tensor],
        fetches: Sequence[Tensor],
        nodes: Iterable[Node],
    ) -> Plan:
        draft = Draft(self, feeds, is_nested=region is not self.subgraph.root)
        for node in nodes:
            draft.add(node)
        return draft.finish(fetches)


class Draft:
    """One plan while its steps are being made.

    Attributes:
      guards: for an op with no value of its own, the slots that are dead if the op is.
    """

    def __init__(self, planner: Planner, feeds: Sequence[Tensor], is_nested: bool) -> None:
        self.planner = planner
        self.frame = Frame(planner.store, is_nested)
        self.slots: dict[Tensor, int] = {}
        self.steps: dict[Node, Step] = {}
        self.reads: dict[Step, list[Read]] = {}
        self.foldable: set[Step] = set()
        self.guards: dict[Node, list[int]] = {}
        self._new_reads: list[Read] = []
        self.define(feeds, replace=True)
        for tensor, source in planner.fed.items():
            if source in self.slots:
                self.slots.setdefault(tensor, self.slots[source])

    def define(self, tensors: Sequence[Any], replace: bool = False) -> range:
        """Make a slot for each tensor. One that is fed keeps the slot of its feed."""
        values = self.frame.values
        slots = range(len(values), len(values) + len(tensors))
        values += [None] * len(tensors)
        self.frame.tensors += tensors
        for tensor, slot in zip(tensors, slots):
            if replace or tensor not in self.slots:
                self.slots[tensor] = slot
            if tensor in self.planner.flows:
                self.frame.flows.add(slot)
        return slots

    def slot(self, tensor: Tensor) -> int:
        """Find the slot that holds a tensor's value. Each use of a variable reads it anew."""
        if self.planner.is_variable(tensor):
            cell = self.planner.store.cell(tensor._variable)  # type: ignore[arg-type]
            self._new_reads.append(Read(cell, self.define([None])))
            return self._new_reads[-1].outputs[0]
        if tensor not in self.slots:
            self.frame.values[self.define([tensor])[0]] = tensor.op._attrs["value"]
        return self.slots[tensor]

    def add(self, node: Node) -> None:
        if isinstance(node, Conditional):
            step: Step = ConditionalStep(self, node)
        elif isinstance(node, Loop):
            step = LoopStep(self, node)
        else:
            step = self._op_step(node)
        step.after += [self.steps[need] for need in self.planner.subgraph.needs[node]]
        self.steps[node] = step
        if self._new_reads:
            self.reads[step], self._new_reads = self._new_reads, []

    def _op_step(self, op: Operation) -> Step:
        # A ControlTrigger runs whether or not what it waits for is dead.
        is_guarded = self.planner.needs_guards and op.type != "ControlTrigger"
        guards = self._guards(op) if is_guarded else []
        if op.type in VARIABLE_OPS or op.type == "NoOp" or (op.type == "Const" and not guards):
            return Step(op)
        if op.type in _ALIASES and not guards and AXES not in op._attrs:
            if not self.planner.is_variable(op.outputs[0]):
                self.slots.setdefault(op.outputs[0], self.slot(op.inputs[0]))
                self.planner.origins.share(op.outputs[0], op.inputs[0])
            return Step(op)
        try:
            kernel = registry.find_definition(op)
        except errors.OpError as error:
            raise blamed(error, op) from None
        refs = ref_positions(op, kernel)
        for position in refs:
            if op.inputs[position] in self.planner.fed:
                problem = f"cannot change '{op.inputs[position].name}', which is fed in this run."
                raise blamed(errors.invalid(problem), op)
        inputs = {at: self.slot(tensor) for at, tensor in enumerate(op.inputs) if at not in refs}
        slots = [*inputs.values(), *guards]
        step = KernelStep(op, kernel, refs, slots, self.define(op.outputs), self.planner.store)
        self._classify(step, inputs)
        self.guards[op] = slots
        return step

    def _classify(self, step: KernelStep, inputs: dict[int, int]) -> None:
        """Decide whether a step can be traced, and with which of its inputs concrete."""
        op, kernel, planner = step.op, step.kernel, self.planner
        step.composite = kernel.flows or not self.frame.flows.isdisjoint(step.inputs)
        origin = planner.origins.learn(step)
        if origin is not Origin.DATA:
            self.foldable.add(step)
        concrete = [at for at, tensor in enumerate(op.inputs) if planner.is_text(tensor)]
        has_text = any(planner.origins[op.inputs[at]] > Origin.SHAPES for at in concrete)
        has_text = has_text or any(map(planner.is_text, op.outputs))
        if has_text or kernel.host:
            step.host = _host_reason(step, has_text)
            step.folds = origin <= Origin.SHAPES and not step.shape_only
        elif planner.is_stray_write(op):
            step.host = "writes a TensorArray whose new flow is not used"
        concrete += concrete_positions(op, kernel)
        step.concrete = [inputs[at] for at in concrete if at in inputs]

    def _guards(self, op: Operation) -> list[int]:
        """Find the slots that tell whether a control input of `op`, or a variable, is dead."""
        guards: list[int] = []
        for tensor in filter(self.planner.is_variable, op.inputs):
            if tensor.op.type in SWITCH_OPS and tensor in self.slots:
                guards.append(self.slots[tensor])
            else:
                guards += self.guards.get(tensor.op, ())
        for control in op.control_inputs:
            values = [t for t in control.outputs[:1] if t in self.slots and t._variable is None]
            if values and control.type not in SWITCH_OPS:
                guards.append(self.slots[values[0]])
            else:
                guards += self.guards.get(control, ())
        self.guards[op] = list(dict.fromkeys(guards))
        return self.guards[op]

    def finish(self, fetches: Sequence[Tensor]) -> Plan:
        results = [self.slot(tensor) for tensor in fetches]
        steps = list(self.steps.values())
        kind = Plan
        if any(map(scheduling.blocks, steps)):
            kind, steps = overlap.OverlappingPlan, overlap.unblocked_writes_first(steps)
        steps = ordering.with_reads(steps, self.reads, self._new_reads)
        steps = self.planner.store.route(steps, self.frame, results)
        return kind(self.frame, steps, results, spread_demand(steps, self.foldable))


def _check_kernels(ops: Collection[Operation]) -> None:
    """Name at once every op type that a run needs and jflow lacks."""
    lacking = [op for op in ops if op._owner is None and op.type not in registry.OPS]
    if lacking:
        lacking.sort(key=lambda op: op._id)
        types = ", ".join(dict.fromkeys(op.type for op in lacking))
        problem = f"cannot run: jflow has no kernel for {types}.\nFeed their outputs to skip them."
        raise blamed(errors.NotFoundError(None, None, problem), lacking[0])


def _may_wait_for_dead_ops(subgraph: Subgraph) -> bool:
    """Say whether a control input can be behind a Switch, or in a branch that is not taken."""
    for region, items in subgraph.escapes.items():
        is_leaky = isinstance(region, Branch) and region.conditional.leaks
        if is_leaky and any(isinstance(item, Operation) for item in items):
            return True
    return any(op.type in SWITCH_OPS for op in subgraph.ops)


def _host_reason(step: KernelStep, has_text: bool) -> str:
    if step.pure:
        return "works on strings" if has_text else "has a shape or a method that XLA lacks"
    return "works on files, queues, strings or Python"


def _with_aliases(feeds: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """Map each fed tensor to itself, and the reads of a fed variable to that variable."""
    fed = {tensor: tensor for tensor in feeds}
    for tensor in feeds:
        if tensor._variable is not None:
            for op in tensor._consumers:
                if op.type in _ALIASES and op.outputs[0]._variable is not None:
                    fed.setdefault(op.outputs[0], tensor)
    return fed


def _flows(ops: Collection[Operation]) -> set[Tensor]:
    """Find the tensors that carry a TensorArray or a loop's history, or are the handle of one."""
    pending: list[Tensor] = []
    for op in ops:
        if op.type in registry.OPS and registry.OPS[op.type].flows:
            declared = op._signature
            named = (*zip(declared.inputs, op.inputs), *zip(declared.outputs, op.outputs))
            pending += [tensor for argument, tensor in named if argument.name in _FLOW_NAMES]
    found: set[Tensor] = set()
    while pending:
        tensor = pending.pop()
        if tensor not in found and tensor.op.type != "Const":
            found.add(tensor)
            for op in (tensor.op, *tensor._consumers):
                if op.type in _PASS_FLOWS:
                    pending += [t for t in (*op.inputs, *op.outputs) if t.dtype is tensor.dtype]
    return found
