"""`Body`: the ops that a function of a loop's index has built, and how to vectorize them."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence

from jflow.graph import nest, raw, regions, registry
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import EagerTensor, executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.regions import Loop
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.ops.control import loops
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.gradients.backprop import RULE
from jflow.ops.parallel_for import array_rules, math_rules
from jflow.ops.parallel_for.site import Results, Rule, Site, Size, for_each

Item = Tensor | Operation

_RULES: dict[str, list[Rule]] = collections.defaultdict(list)
for _op_types, _rule in (*array_rules.RULES, *math_rules.RULES):
    for _op_type in _op_types.split():
        _RULES[_op_type].append(_rule)

# These are stateful, but running one for all trips is as good as running it for each.
_HARMLESS = """
    Assert CheckNumerics LookupTableFindV2 ReadVariableOp ResourceGather ResourceGatherNd
    VariableShape
""".split()  # noqa: SIM905


def counted_loop(name: str, trips: Size) -> tuple[Loop, Tensor]:
    """Start a loop, and give its index."""
    graph = get_default_graph()
    loop = Loop(name, graph._scopes.region)
    loop.control_inputs = graph._scopes.control_inputs
    index = loops.add_variable(loop, constant(0), ())
    with graph._inside(loop):
        loop.predicate = index < trips
        loops.set_next(index, index + 1)
    return loop, index


def collected(loop: Loop, index: Tensor, value: Tensor, trips: Size) -> Tensor:
    """Stack the values that a tensor has on the trips of a `counted_loop`."""
    array = TensorArray(value.dtype.base_dtype, trips)
    flow = loops.add_variable(loop, array.flow, ())
    with get_default_graph()._inside(loop):
        loops.set_next(flow, array._with_flow(flow).write(index, value).flow)
    stack = array._with_flow(loops.output(loop, "LoopResult", flow, "Exit")).stack()
    return _as_stack_of(value, stack, trips)


def _as_stack_of(value: Tensor, stack: Tensor, trips: Size) -> Tensor:
    if value._shape is not None:
        stack.set_shape((trips if isinstance(trips, int) else None, *value._shape))
    return stack


def trip_by_trip(function: Callable[[Tensor], Sequence[Tensor]], trips: Size) -> list[Tensor]:
    """Stack the results of a function of the index in a real loop."""
    if executing_eagerly():
        each = [function(constant(index)) for index in range(int(trips))]  # type: ignore[arg-type]
        return [raw.Pack(list(values)) for values in zip(*each)]
    graph = get_default_graph()
    loop, index = counted_loop(graph.unique_name("while"), trips)
    with graph._inside(loop):
        values = function(index)
    return [collected(loop, index, value, trips) for value in values]


def _in_turn(site: Site) -> Results:
    """Run an op that has no rule once for each trip."""

    def one(index: Tensor) -> list[Tensor]:
        pairs = zip(site.inputs, site.vary)
        rows = [raw.GatherV2(x, index, 0) if varies else x for x, varies in pairs]
        return _copy(site.op, rows).outputs

    return trip_by_trip(one, site.trips)


def _copy(op: Operation, inputs: Sequence[Tensor]) -> Operation:
    graph = get_default_graph()
    attrs = {name: value for name, value in op._attrs.items() if name != "_class"}
    twin = graph._add_op(op.type, inputs, attrs, graph._scope_for(op.type))
    for old, new in zip(op.outputs, twin.outputs):
        new.set_shape(old._shape)
    return twin


class Body:
    """What the `results` need of a loop's ops.

    `given` are the tensors of the body for which `vectorized` is told the value on each trip, and
    `joined` maps others to the tensor whose values on all trips they stand for.

    Attributes:
      obstacle: an op for which the body must stay a loop, if it has one.
    """

    def __init__(
        self,
        loop: Loop,
        results: Iterable[Item],
        given: Iterable[Tensor],
        joined: Mapping[Tensor, Tensor],
    ) -> None:
        self._loop, self._joined = loop, joined
        self._varying: set[Item] = set(given)
        self._rules: dict[Operation, Callable[[Site], Results]] = {}
        self._ops = self._needed(results)
        self.obstacle = next((op for op in self._ops if not self._plan(op)), None)

    def _is_inside(self, item: Item) -> bool:
        if isinstance(item, EagerTensor):
            return False
        op = item.op if isinstance(item, Tensor) else item
        return regions.encloses(self._loop, op._region)

    def _needed(self, results: Iterable[Item]) -> list[Operation]:
        found: set[Operation] = set()
        pending = list(results)
        while pending:
            item = pending.pop()
            op = item.op if isinstance(item, Tensor) else item
            if self._is_inside(item) and item not in self._varying and op not in found:
                found.add(op)
                is_joined = isinstance(item, Tensor) and item in self._joined
                pending += [self._joined[item]] if is_joined else [*op.inputs, *op.control_inputs]  # type: ignore[index]
        return sorted(found, key=lambda op: op._id)

    def _plan(self, op: Operation) -> bool:
        """Choose how to build an op again, and say whether there is a way."""
        traits = registry.traits(op)
        if op.outputs and op.outputs[0] in self._joined:
            return True
        has_own_gradient = RULE in op._attrs or "_gradient_op_type" in op._attrs
        if op._owner or traits.flows or traits.gives_dead or traits.takes_dead or has_own_gradient:
            return False
        draws = traits.state is not None
        changes = any(argument.is_ref for argument in op._signature.inputs)
        if changes or (registry.is_stateful(op) and not draws and op.type not in _HARMLESS):
            return False
        varying = {place for place, x in enumerate(op.inputs) if x in self._varying}
        if not (varying or draws):
            return True
        if traits.shape_only and (op.type != "OnesLike" or op.inputs[0]._shape is not None):
            self._rules[op] = array_rules.measure
            return True
        self._varying.update(op.outputs)
        rule = _rule_for(op, varying)
        if rule is not None:
            self._rules[op] = rule
        return rule is not None

    def vectorized(
        self, results: Sequence[Item], stacks: Mapping[Tensor, Tensor], trips: Size
    ) -> list[Item]:
        """Build the body for all trips, from the stacks of the given tensors."""
        made: dict[Item, Item] = dict(stacks.items())

        def stack(x: Tensor) -> Tensor:
            found = convert(made.get(x, x))
            return _as_stack_of(x, found if x in self._varying else for_each(found, trips), trips)

        for op in self._ops:
            if op.outputs and op.outputs[0] in self._joined:
                made[op.outputs[0]] = stack(self._joined[op.outputs[0]])
                continue
            inputs = [made.get(x, x) for x in op.inputs]
            waits = [made.get(each, each) for each in op.control_inputs]
            with control_dependencies(waits) if waits else contextlib.nullcontext():
                site = Site(op, inputs, [x in self._varying for x in op.inputs], trips)  # type: ignore[arg-type]
                found = self._rules[op](site) if op in self._rules else _copy(op, site.inputs)
            outputs = found.outputs if isinstance(found, Operation) else found
            made[op] = found if isinstance(found, Operation) else outputs[0]
            for old, new in zip(op.outputs, outputs):
                made[old] = _as_stack_of(old, new, trips) if old in self._varying else new
                if old not in self._varying:
                    new.set_shape(old._shape)
        return [stack(x) if isinstance(x, Tensor) else made.get(x, x) for x in results]


def lifted(loop: Loop, tensor: Tensor) -> Tensor:
    """Build a tensor of a body again outside it, unless that needs the index or control flow."""
    ops, made = Body(loop, [tensor], (), {})._ops, dict[Tensor, Tensor]()
    if any(op._owner for op in ops):
        return tensor
    for op in ops:
        made.update(zip(op.outputs, _copy(op, [made.get(x, x) for x in op.inputs]).outputs))
    return made[tensor]


def _rule_for(op: Operation, varying: set[int]) -> Callable[[Site], Results] | None:
    traits = registry.traits(op)
    ranks = (x._shape is not None for x in op.inputs if x.dtype.name != "resource")
    if all(ranks):
        if traits.elementwise and op._attrs.get("incompatible_shape_error", True):
            return math_rules.elementwise
        for rule in _RULES.get(op.type, ()):
            if (rule.varying is None or varying.issubset(rule.varying)) and rule.when(op):
                return rule.apply
    # Without a rule an op runs in a loop of its own, if its results have one shape on all trips.
    names = traits.concrete(op) if callable(traits.concrete) else traits.concrete
    grouped = zip(op._signature.inputs, op._arguments(list(range(len(op.inputs)))))
    shaping = nest.flatten([places for argument, places in grouped if argument.name in names])
    is_opaque = any(x.dtype.name in ("string", "variant") for x in (*op.inputs, *op.outputs))
    if traits.host or traits.bounded or is_opaque or not varying.isdisjoint(shaping):
        return None
    return _in_turn
