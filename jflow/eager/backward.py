"""Going backwards through the ops that a tape has recorded, with the graph's gradient rules.

At first the rules run eagerly. When the same ops have come a few times, the rules build a graph
instead, which leaves out the gradients that nobody wants and can be compiled.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence

from jflow.eager.arguments import joined, split
from jflow.eager.computation import Computation
from jflow.eager.graph import the_graph
from jflow.eager.kernels import EagerOp, stand_in
from jflow.graph import raw
from jflow.graph.eager import EagerTensor, graph_mode
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.gradients import backprop
from jflow.ops.gradients.accumulation import Gradient

_MOST_PLANS = 64
# A longer tape would take seconds to plan, and is seldom the same twice.
_MOST_OPS = 5000
# Planning costs about as much as this many eager passes.
_UNPLANNED_PASSES = 6


class _Walk(backprop.Backprop):
    def __init__(self, ops: Sequence[Operation], sources: Sequence[Tensor]) -> None:
        self.active = set(filter(backprop.is_differentiable, sources))
        for op in ops:
            if op.type != "StopGradient" and not self.active.isdisjoint(op.inputs):
                self.active.update(filter(backprop.is_differentiable, op.outputs))
        self.pending = collections.defaultdict(list)
        self._stops, self._colocates = set(), False


def _eagerly(
    ops: Sequence[Operation], ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Gradient]
) -> list[Gradient | None]:
    walk, wanted = _Walk(ops, xs), set(xs)
    for y, seed in zip(ys, seeds):
        if y in walk.active:
            walk.add(y, backprop.seed_for(y, seed, 0))
    for op in reversed(ops):
        if walk._has_work(op):
            walk._differentiate(op)
            for tensor in op.outputs:
                if tensor not in wanted and tensor._variable is None:
                    walk.pending.pop(tensor, None)
    return [walk.total(x) for x in xs]


class _Planned:
    """The gradients of a copy of the ops, whose every tensor is fed the value that it had."""

    def __init__(
        self,
        ops: Sequence[Operation],
        numbers: dict[Tensor, int],
        constants: set[Tensor],
        ys: Sequence[Tensor],
        xs: Sequence[Tensor],
        seeds: Sequence[Gradient],
    ) -> None:
        graph, made = the_graph(), {tensor for op in ops for tensor in op.outputs}
        with graph_mode(), graph._scopes.changed(name="", control_inputs=()):
            copies = {x: _copy(x, x in constants) for x in numbers if x not in made}
            for op in ops:
                inputs = [copies[tensor] for tensor in op.inputs]
                twin = graph._add_op(op.type, inputs, dict(op._attrs), op.type)
                for old, new in zip(op.outputs, twin.outputs):
                    new._shape = old._shape
                    copies[old] = _copy(old, True) if old in constants else new
            targets, sources, weights = ([copies.get(t) for t in each] for each in (ys, xs, seeds))
            self._gradients = backprop.gradients(targets, sources, weights)
            fetches: list[Tensor] = []
            split(self._gradients, fetches)
        fed = [t for t in numbers if t._variable is None and t not in constants]
        self._computation = Computation([copies[tensor] for tensor in fed], fetches)
        self._fed = [numbers[tensor] for tensor in fed]
        self.is_usable = not self._computation.block.reads

    def __call__(self, tensors: Sequence[Tensor]) -> list[Gradient | None]:
        found = iter(self._computation([tensors[at]._value for at in self._fed]))
        return [None if each is None else joined(each, found) for each in self._gradients]


def _copy(tensor: Tensor, is_constant: bool) -> Tensor:
    if tensor._variable is not None:
        return stand_in(the_graph(), tensor, tensor._variable._attrs["shape"])
    if is_constant:
        return EagerTensor(tensor._value, tensor.dtype)
    return raw.Placeholder(dtype=tensor.dtype, shape=tensor._shape)


_plans: dict[Hashable, _Planned | None] = {}
_passes = collections.Counter[int]()


def gradients(
    ops: Sequence[Operation], ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Gradient]
) -> list[Gradient | None]:
    is_recorded = bool(the_graph()._scopes.recorders)
    is_dense = all(seed is None or isinstance(seed, EagerTensor) for seed in seeds)
    if is_recorded or not is_dense or len(ops) > _MOST_OPS:
        return _eagerly(ops, ys, xs, seeds)
    numbers: dict[Tensor, int] = {}
    parts: list[Hashable] = []
    constants: set[Tensor] = set()  # Rules look into axes and shapes.
    for op in ops:
        if not (isinstance(op, EagerOp) and op.kernel.has_plain_gradient):
            return _eagerly(ops, ys, xs, seeds)
        parts.append(op.kernel.key)
        for place in op.kernel.concrete:
            if (tensor := op.inputs[place])._variable is None and tensor.dtype.is_integer:
                constants.add(tensor)
                parts.append(tensor._value.tobytes())
        parts += [numbers.setdefault(t, len(numbers)) for t in (*op.inputs, *op.outputs)]
    for tensors in (ys, xs, seeds):
        parts.append(
            tuple(t is not None and numbers.setdefault(t, len(numbers)) + 1 for t in tensors)
        )
    key = (*parts, *map(_description, numbers))
    if (plan := _plans.get(key)) is None and key not in _plans:
        if len(_passes) >= _MOST_OPS:
            _passes.clear()
        _passes[digest := hash(key)] += 1
        if _passes[digest] <= _UNPLANNED_PASSES:
            return _eagerly(ops, ys, xs, seeds)
        if len(_plans) >= _MOST_PLANS:
            del _plans[next(iter(_plans))]
        del _passes[digest]
        plan = _Planned(ops, numbers, constants, ys, xs, seeds)
        plan = _plans[key] = plan if plan.is_usable else None
    return plan(list(numbers)) if plan else _eagerly(ops, ys, xs, seeds)


def _description(tensor: Tensor) -> Hashable:
    if tensor._variable is not None:
        return tensor._variable._attrs["shape"], tensor._variable._attrs["dtype"]
    return tensor._value.shape, tensor.dtype.name
