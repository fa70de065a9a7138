"""The gradient of a conditional is a conditional, and that of a loop is a loop that runs back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import raw, regions, registry
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import int32, variant
from jflow.graph.operation import Operation
from jflow.graph.regions import Branch, Conditional, Loop, Region
from jflow.graph.tensor import Tensor
from jflow.ops.control import histories, loops
from jflow.ops.control.conditionals import conditional_result, new_conditional
from jflow.ops.gradients.accumulation import Gradient, zeros_for
from jflow.ops.gradients.backprop import OWNER_RULES, Backprop


class _Recomputation:
    """Builds again the forward tensors that follow from constants and shapes.

    A trace needs such values concrete, and they would not be after passing through XLA's loop or
    conditional.
    """

    def __init__(self, is_forward: Callable[[Tensor], bool]) -> None:
        self._is_forward = is_forward
        self._verdicts: dict[Operation, bool] = {}
        self._copies: dict[tuple[Operation, Region | None], Operation] = {}

    def covers(self, op: Operation) -> bool:
        if op not in self._verdicts:
            self._verdicts[op] = op.type == "Const" or self._is_arithmetic(op)
        return self._verdicts[op]

    def _is_arithmetic(self, op: Operation) -> bool:
        kernel = registry.OPS.get(op.type)
        if kernel is None or op._owner is not None or registry.is_stateful(op):
            return False
        if not all(tensor.dtype.is_integer or tensor.dtype.is_bool for tensor in op.outputs):
            return False
        return kernel.shape_only or all(
            self.covers(t.op) if self._is_forward(t) else t._variable is None for t in op.inputs
        )

    def copy(self, tensor: Tensor) -> Tensor:
        op, graph = tensor.op, tensor.graph
        key = op, graph._scopes.region
        if key not in self._copies:
            with graph._inside(key[1]):
                name = graph.unique_name(op.name.rpartition("/")[2])
                self._copies[key] = graph._add_op(op.type, op.inputs, dict(op._attrs), name)
        return self._copies[key].outputs[tensor.value_index]


class GradientBranch(Branch):
    """Taken when `forward` is, and free to use its tensors."""

    def __init__(self, conditional: Conditional, forward: Branch) -> None:
        super().__init__(conditional, forward.index)
        self.origin = forward.origin
        self._recomputation = _Recomputation(self._is_forward)

    def _is_forward(self, tensor: Tensor) -> bool:
        home = tensor.op._region
        return isinstance(home, Branch) and home.origin is self.origin and home is not self

    def reach(self, tensor: Tensor) -> Tensor:
        if self._is_forward(tensor) and self._recomputation.covers(tensor.op):
            return self._recomputation.copy(tensor)
        return tensor


class GradientLoop(Loop):
    """Makes a trip for each of `forward`'s, last first, and sees that trip's tensors."""

    def __init__(self, name: str, parent: Region | None, forward: Loop) -> None:
        super().__init__(name, parent)
        self.forward = forward
        self._recomputation = _Recomputation(self._is_forward)
        self._reads: dict[Tensor, Tensor] = {}
        trips = loops.output(forward, "LoopTrips", None, "f_count")
        remaining = loops.add_variable(self, trips, ())
        with get_default_graph()._inside(self):
            self.predicate = remaining > 0
            self.trip = remaining - 1
        loops.set_next(remaining, self.trip)

    def _is_forward(self, tensor: Tensor) -> bool:
        return regions.enclosing_loop(tensor.op._region) is self.forward

    def reach(self, tensor: Tensor) -> Tensor:
        if not self._is_forward(tensor):
            return tensor
        if tensor._variable is not None and tensor.dtype.name == "resource":
            return tensor._variable.outputs[0]
        if self._recomputation.covers(tensor.op):
            return self._recomputation.copy(tensor)
        if tensor not in self._reads:
            history = loops.output(self.forward, "LoopHistory", tensor, "f_acc")
            with tensor.graph._inside(self):
                self._reads[tensor] = histories.read(history, self.trip, tensor)
        return self._reads[tensor]


def _differentiate_conditional(walk: Backprop, forward: Conditional) -> None:
    results = walk.results(forward, "CondResult")
    seeds = []
    for branch in forward.branches:
        # A gradient of this conditional used these, and is now itself being differentiated.
        escaped = [item for item in walk.subgraph.escapes[branch] if item in walk.pending]
        seeds.append([(op.inputs[branch.index], grad) for op, grad in results.items()])
        seeds[-1] += [(t, grad) for t in escaped for grad in walk.pending.pop(t)]  # type: ignore[call-overload]
    if not any(seeds):
        return
    graph = get_default_graph()
    backward = new_conditional(graph.get_name_scope(), forward.selector, len(seeds))
    backward.branches = [GradientBranch(backward, branch) for branch in forward.branches]
    outer: dict[Tensor, list[Gradient]] = {}
    for branch, mirror in zip(forward.branches, backward.branches):
        with graph._inside(mirror):
            for tensor, grad in walk.within(branch, seeds[branch.index]).items():
                if regions.encloses(branch, tensor.op._region):
                    walk.add(tensor, grad)
                else:
                    outer.setdefault(tensor, [None] * len(seeds))[branch.index] = grad
    for tensor, grads in outer.items():
        walk.add(tensor, _merged(backward, tensor, grads))


def _merged(conditional: Conditional, tensor: Tensor, grads: list[Gradient]) -> Gradient:
    """Make one gradient from those of the branches, with zeros for each branch that has none."""
    is_sparse = all(isinstance(grad, IndexedSlices | None) for grad in grads)
    parts = []
    for branch, grad in zip(conditional.branches, grads):
        with get_default_graph()._inside(branch):
            if not is_sparse:
                parts.append([zeros_for(tensor) if grad is None else convert(grad)])
                continue
            slices = _no_rows(tensor) if grad is None else grad
            parts.append([slices.values, *(_int32(part) for part in slices._components()[1:])])
    merged = [conditional_result(conditional, values) for values in zip(*parts)]
    return IndexedSlices(*merged) if is_sparse else merged[0]


def _int32(indices: Any) -> Tensor:
    indices = convert(indices)
    return indices if indices.dtype is int32 else raw.Cast(indices, DstT=int32)


def _no_rows(tensor: Tensor) -> IndexedSlices:
    zeros = zeros_for(tensor)
    shape = raw.Shape(zeros)
    values = raw.Fill(raw.ConcatV2([[0], shape[1:]], 0), constant(0, zeros.dtype))
    return IndexedSlices(values, constant([], int32), shape)


def _differentiate_loop(walk: Backprop, forward: Loop) -> None:
    results, recorded = walk.results(forward, "LoopResult"), walk.results(forward, "LoopHistory")
    if not forward.back_prop or not (results or recorded):
        return
    graph = get_default_graph()
    backward = GradientLoop(graph.get_name_scope(), graph._scopes.region, forward)
    backward.control_inputs = graph._scopes.control_inputs
    carried: dict[Operation, Tensor] = {}
    for op in walk.subgraph.members[forward]:
        if op.type == "LoopVariable" and op.outputs[0] in walk.active:
            grads = [convert(g) for result, g in results.items() if result.inputs[0].op is op]
            grads = grads or [zeros_for(loops.output(forward, "LoopResult", op.outputs[0], "Exit"))]
            last = grads[0] if len(grads) == 1 else raw.AddN(grads)
            carried[op] = loops.add_variable(backward, last, op.outputs[0]._shape)
    with graph._inside(backward):
        seeds = [(op.inputs[1], grad) for op, grad in carried.items()]
        for op, grad in recorded.items():
            seeds.append((op.inputs[0], histories.read(grad, backward.trip, op.inputs[0])))
        found = walk.within(forward, seeds)
        for op, variable in carried.items():
            grad = found.get(op.outputs[0])
            loops.set_next(variable, zeros_for(op.outputs[0]) if grad is None else convert(grad))
    for op, variable in carried.items():
        walk.add(op.inputs[0], loops.output(backward, "LoopResult", variable, "Exit"))
    for tensor, grad in found.items():
        if not regions.encloses(forward, tensor.op._region):
            walk.add(tensor, _summed_over_trips(backward, tensor, grad))


def _summed_over_trips(loop: Loop, tensor: Tensor, grad: Gradient) -> Gradient:
    zeros = zeros_for(tensor)
    if isinstance(grad, IndexedSlices):
        # The rows of every trip are kept, since a sum would cost the whole table on each.
        parts = []
        for part in (grad.values, convert(grad.indices)):
            with part.graph._inside(loop):
                part = part.graph._reach(part, loop.name)
            history = loops.output(loop, "LoopHistory", part, "b_acc")
            parts.append(raw.HistoryConcat(history, dtype=part.dtype, shape=part._shape))
        return IndexedSlices(parts[0], parts[1], raw.Shape(zeros))
    total = loops.add_variable(loop, zeros, zeros._shape, "b_acc")
    with get_default_graph()._inside(loop):
        loops.set_next(
            total, raw.AddN([total, grad]) if zeros.dtype is variant else raw.Add(total, grad)
        )
    return loops.output(loop, "LoopResult", total, "Exit")


OWNER_RULES[Conditional] = _differentiate_conditional
OWNER_RULES[Loop] = OWNER_RULES[GradientLoop] = _differentiate_loop
