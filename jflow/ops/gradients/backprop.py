"""`tf.gradients`: walking a graph backwards, and building each op's gradient as more nodes."""

from __future__ import annotations

import collections
import contextlib
import enum
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from jflow.graph import collector, raw, registry, shapes
from jflow.graph.arguments import listed
from jflow.graph.composite import IndexedSlices, convert_to_tensor_or_indexed_slices
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, graph_mode, is_symbolic
from jflow.graph.operation import Operation
from jflow.graph.regions import Region
from jflow.graph.scopes import name_scope
from jflow.graph.subgraph import Subgraph
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.measuring import shape
from jflow.ops.gradients.accumulation import Gradient, total, value_dtype, zeros_for
from jflow.ops.replicas import markers

RULE = "_gradient_rule"
"""The attribute in which an eager op has a gradient rule of its own."""

OWNER_RULES: dict[type, Callable[[Backprop, Any], None]] = {}
"""How to differentiate a conditional or a loop. `ops/control` fills this in."""


class AggregationMethod:
    """Accepted for compatibility. Every method gives the same sum, and XLA schedules it."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    """What `gradients` gives for an input that the outputs do not depend on: None or zeros."""

    NONE = "none"
    ZERO = "zero"


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Build the derivative of the sum of `ys` with respect to each of `xs`.

    `gate_gradients` needs no nodes: a step already reads variables before it updates them.

    >>> x = tf.constant(3.0)
    >>> tf.Session().run(tf.gradients(x * x, x))
    [np.float32(6.0)]
    """
    if executing_eagerly() and not any(map(is_symbolic, listed(ys))):
        raise RuntimeError(
            "tf.gradients is not supported when eager execution is enabled. Use tf.GradientTape."
        )
    wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    if aggregation_method not in (None, 0, 1, 2):
        raise ValueError(f"Invalid aggregation_method: {aggregation_method!r}.")
    ys, xs = listed(ys), listed(xs)
    weights = [None] * len(ys) if grad_ys is None else listed(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"Passed {len(weights)} grad_ys for {len(ys)} ys.")
    stops = [] if stop_gradients is None else listed(stop_gradients)
    with name_scope(name, "gradients", [*ys, *xs, *stops, *weights]) as scope, graph_mode():
        ys = [convert(y.values if isinstance(y, IndexedSlices) else y, name="y") for y in ys]
        xs = [as_target(x) for x in xs]
        region = get_default_graph()._scopes.region
        walk = Backprop(ys, xs, map(as_target, stops), region, scope, colocate_gradients_with_ops)
        for index, (y, weight) in enumerate(zip(ys, weights)):
            if y in walk.active:
                walk.add(y, seed_for(y, weight, index))
        with collector.paused():
            walk.through(region)
        found = [walk.total(x) for x in xs]
        return [zeros_for(x) if g is None and wants_zeros else g for x, g in zip(xs, found)]


def as_patched() -> Callable[..., list[Any]]:
    """Give `python.ops.gradients.gradients`, which gradient checkpointing replaces."""
    return getattr(sys.modules.get("jflow.python.ops.gradients"), "gradients", gradients)


def as_target(x: Any) -> Tensor:
    return x._as_gradient_target() if hasattr(x, "_as_gradient_target") else convert(x, name="x")


def seed_for(y: Tensor, weight: Any, index: int) -> Gradient:
    if weight is None:
        if y.dtype.is_complex:
            raise TypeError(f"'{y.name}' is complex, so its gradient needs grad_ys.")
        return raw.Fill(shape(y), constant(1, y.dtype, name=f"grad_ys_{index}"))
    weight = convert_to_tensor_or_indexed_slices(weight)
    if weight.dtype.is_complex != y.dtype.is_complex:
        raise TypeError(f"'{y.name}' is {y.dtype.name} but its grad_ys is {weight.dtype.name}.")
    return weight


def is_differentiable(tensor: Tensor) -> bool:
    dtype = value_dtype(tensor)
    return dtype.is_floating or dtype.is_complex


class Backprop:
    """One call of `gradients`.

    Attributes:
      active: the tensors that depend on an `x` and lead to a `y`.
      pending: for each tensor, the gradients that have reached it so far.
    """

    def __init__(
        self,
        ys: Sequence[Tensor],
        xs: Sequence[Tensor],
        stops: Iterable[Tensor],
        region: Region | None,
        scope: str,
        colocates: bool,
    ) -> None:
        self.subgraph = Subgraph(ys, root=region)
        self.active = _dependants(xs, self.subgraph.ops)
        self.pending: dict[Tensor, list[Gradient]] = collections.defaultdict(list)
        self._stops = {tensor.op for tensor in stops}
        self._scope = scope
        self._colocates = colocates
        # The gradient of a replicated op is replicated too, though it is taken from outside.
        self._replications = markers.replications(self.subgraph.ops)

    def add(self, tensor: Tensor, gradient: Gradient | None) -> None:
        if gradient is not None and tensor in self.active:
            self.pending[tensor].append(gradient)

    def total(self, tensor: Tensor) -> Gradient | None:
        """Sum what has reached a tensor. All of its users must have been visited."""
        parts = self.pending.get(tensor)
        if not parts:
            return None
        parts[:] = [total([markers.gradient_outside(tensor, part) for part in parts])]
        return parts[0]

    def through(self, region: Region | None) -> None:
        """Carry the pending gradients back through the nodes of one region."""
        for node in reversed(self.subgraph.nodes[region]):
            if not isinstance(node, Operation):
                with name_scope(f"{node.name}_grad"), markers.inside(self._replications.get(node)):
                    OWNER_RULES[type(node)](self, node)
            elif self._has_work(node):
                with markers.inside(self._replications.get(node)):
                    self._differentiate(node)

    def results(self, owner: Any, op_type: str) -> dict[Operation, Gradient]:
        """Collect the gradients that have reached one kind of result of a loop or conditional."""
        ops = (op for op in self.subgraph.members[owner] if op.type == op_type)
        found = {op: self.total(op.outputs[0]) for op in ops if op not in self._stops}
        return {op: gradient for op, gradient in found.items() if gradient is not None}

    def within(self, region: Region, seeds: Iterable[tuple[Tensor, Gradient]]) -> dict[Tensor, Any]:
        """Go through a branch or body on its own, and return the gradient of each tensor met."""
        outer, self.pending = self.pending, collections.defaultdict(list)
        try:
            for tensor, gradient in seeds:
                self.add(tensor, gradient)
            self.through(region)
            return {tensor: self.total(tensor) for tensor in list(self.pending)}
        finally:
            self.pending = outer

    def _has_work(self, op: Operation) -> bool:
        if op in self._stops or self.active.isdisjoint(op.inputs):
            return False
        return any(tensor in self.pending for tensor in op.outputs)

    def _differentiate(self, op: Operation) -> None:
        rule = _rule(op)
        if rule is None:
            return
        with op.graph.colocate_with(op) if self._colocates else contextlib.nullcontext():
            grads = [self.total(tensor) for tensor in op.outputs]
            with name_scope(f"{op.name}_grad"):
                for index, tensor in enumerate(op.outputs):
                    if grads[index] is None and is_differentiable(tensor):
                        grads[index] = zeros_for(tensor)
                results = listed(rule(op, *grads))
        if len(results) != len(op.inputs):
            raise ValueError(
                op._explain(f"has {len(op.inputs)} inputs, but got {len(results)} gradients.")
            )
        for tensor, gradient in zip(op.inputs, results):
            if gradient is not None and tensor in self.active:
                self.add(tensor, _fitted(op, tensor, gradient))


def _dependants(xs: Iterable[Tensor], ops: Collection[Operation]) -> set[Tensor]:
    pending = [x for x in xs if is_differentiable(x)]
    found = set(pending)
    while pending:
        for op in (tensor := pending.pop())._consumers:
            if op in ops and op.type != "StopGradient":
                outputs = [t for t in op.outputs if t not in found and _follows(t, tensor)]
                found.update(outputs)
                pending += outputs
    return found


def _follows(output: Tensor, source: Tensor) -> bool:
    """Of variants only a TensorList has a gradient, which the op that makes one has a rule for."""
    if output.dtype.name != "variant":
        return is_differentiable(output)
    if source.dtype.name == "variant" and output.op._owner is not None:
        return True
    return registry.GRADIENTS.get(output.op.type) is not None


def _rule(op: Operation) -> Callable[..., Any] | None:
    if RULE in op._attrs:
        return op._attrs[RULE]
    name = registry.gradient_name(op)
    if name not in registry.GRADIENTS:
        raise LookupError(
            f"No gradient defined for operation '{op.name}' (op type: {name}). "
            + op._explain("needs tf.stop_gradient on its result, or a tf.custom_gradient.")
        )
    return registry.GRADIENTS[name]


def _fitted(op: Operation, tensor: Tensor, gradient: Any) -> Gradient:
    """Check a rule's result against the input that it is for, and give it that static shape."""
    gradient = convert_to_tensor_or_indexed_slices(gradient)
    if isinstance(gradient, Tensor) and tensor.dtype.name != "resource":
        if not shapes.compatible(gradient._shape, tensor._shape):
            problem = f"got a gradient of shape {gradient.shape} for an input of {tensor.shape}."
            raise ValueError(op._explain(problem))
        gradient._shape = shapes.merge(gradient._shape, tensor._shape)
    return gradient


def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> list[Tensor]:
    """For each `x`, build the second derivatives of the sum of `ys`, of shape `x.shape * 2`."""
    from jflow.ops.control.functional import map_fn

    options = (name, colocate_gradients_with_ops, gate_gradients, aggregation_method)
    found = []
    for x, first in zip(listed(xs), gradients(ys, xs, None, *options)):
        flat = raw.Reshape(convert(first), [-1])

        def row(index: Tensor, x: Any = x, flat: Tensor = flat) -> Tensor:
            return convert(gradients(flat[index], x, None, *options, None, "zero")[0])

        rows = map_fn(row, raw.Range(0, raw.Size(flat), 1), flat.dtype)
        found.append(raw.Reshape(rows, raw.ConcatV2([shape(x)] * 2, 0)))
    return found
