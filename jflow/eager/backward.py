"""Going backwards through the ops that a tape has recorded, with the graph's gradient rules.

At first the rules run eagerly. When the same ops come again, the rules build a graph instead, which
leaves out the gradients that nobody wants and can be compiled.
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
_LONGEST_CONSTANT = 8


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
        ys: Sequence[Tensor],
        xs: Sequence[Tensor],
        seeds: Sequence[Gradient],
    ) -> None:
        graph, made = the_graph(), {tensor for op in ops for tensor in op.outputs}
        with graph_mode(), graph._scopes.changed(name="", control_inputs=()):
            copies = {tensor: _copy(tensor) for tensor in numbers if tensor not in made}
            for op in ops:
                inputs = [copies[tensor] for tensor in op.inputs]
                twin = graph._add_op(op.type, inputs, dict(op._attrs), op.type)
                for old, new in zip(op.outputs, twin.outputs):
                    new._shape = old._shape
                    copies[old] = _copy(old) if _is_constant(old) else new
            targets, sources, weights = ([copies.get(t) for t in each] for each in (ys, xs, seeds))
            self._gradients = backprop.gradients(targets, sources, weights)
            fetches: list[Tensor] = []
            split(self._gradients, fetches)
        fed = [t for t in numbers if t._variable is None and not _is_constant(t)]
        self._computation = Computation([copies[tensor] for tensor in fed], fetches)
        self._fed = [numbers[tensor] for tensor in fed]
        self.is_usable = not self._computation.block.reads

    def __call__(self, tensors: Sequence[Tensor]) -> list[Gradient | None]:
        found = iter(self._computation([tensors[at]._value for at in self._fed]))
        return [None if each is None else joined(each, found) for each in self._gradients]


def _is_constant(tensor: Tensor) -> bool:
    """Rules look into axes and shapes. They are told from labels by being fewer."""
    if tensor._variable is not None or not tensor.dtype.is_integer:
        return False
    return tensor._value.size <= _LONGEST_CONSTANT


def _copy(tensor: Tensor) -> Tensor:
    if tensor._variable is not None:
        return stand_in(the_graph(), tensor, tensor._variable._attrs["shape"])
    if _is_constant(tensor):
        return EagerTensor(tensor._value, tensor.dtype)
    return raw.Placeholder(dtype=tensor.dtype, shape=tensor._shape)


_plans: dict[Hashable, _Planned | None] = {}
_seen: set[int] = set()


def gradients(
    ops: Sequence[Operation], ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Gradient]
) -> list[Gradient | None]:
    is_recorded = bool(the_graph()._scopes.recorders)
    is_dense = all(seed is None or isinstance(seed, EagerTensor) for seed in seeds)
    if is_recorded or not is_dense or len(ops) > _MOST_OPS:
        return _eagerly(ops, ys, xs, seeds)
    numbers: dict[Tensor, int] = {}
    parts: list[Hashable] = []
    for op in ops:
        if not (isinstance(op, EagerOp) and op.kernel.has_plain_gradient):
            return _eagerly(ops, ys, xs, seeds)
        parts.append(op.kernel.key)
        parts += [numbers.setdefault(t, len(numbers)) for t in (*op.inputs, *op.outputs)]
    for tensors in (ys, xs, seeds):
        parts.append(
            tuple(t is not None and numbers.setdefault(t, len(numbers)) + 1 for t in tensors)
        )
    key = (*parts, *map(_description, numbers))
    if (plan := _plans.get(key)) is None and key not in _plans:
        if len(_seen) >= _MOST_OPS:
            _seen.clear()
        if hash(key) not in _seen:
            _seen.add(hash(key))
            return _eagerly(ops, ys, xs, seeds)
        if len(_plans) >= _MOST_PLANS:
            del _plans[next(iter(_plans))]
        plan = _Planned(ops, numbers, ys, xs, seeds)
        plan = _plans[key] = plan if plan.is_usable else None
    return plan(list(numbers)) if plan else _eagerly(ops, ys, xs, seeds)


def _description(tensor: Tensor) -> Hashable:
    if tensor._variable is not None:
        return tensor._variable._attrs["shape"], tensor._variable._attrs["dtype"]
    value = tensor._value
    return value.shape, tensor.dtype, _is_constant(tensor) and value.tobytes()
