"""Lowering a graph to the IR.

Constants, identities and variables leave no node: what they waited for, their users wait for. Each
use of a variable becomes a Read of one state. A region becomes a block. Switch and Merge become
plain ops that give and take `DEAD`, and a control input that may be dead becomes an extra input.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from jflow.graph import collector, errors, registry
from jflow.graph import subgraph as graphs
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.regions import Conditional, Loop, Region
from jflow.graph.registry import OpDefinition
from jflow.graph.subgraph import Item
from jflow.graph.tensor import Tensor
from jflow.ir import ordering, primitives
from jflow.ir.blocks import Block
from jflow.ir.emitting import Emitter, Values
from jflow.ir.evaluator import blamed
from jflow.ir.op import Op
from jflow.ir.pruning import Pruned, Variables, is_alias
from jflow.ir.values import DONE, Kind, Origin, Value, Variable, constant, history, token
from jflow.ops.gradients.recomputation import BARRIER

# Lowering, the passes and the interpreter each go a few calls deeper for each nested block.
_CALLS_PER_LEVEL = 16
_CALLS_AROUND = 1000
_SHALLOW = 16
_DEEPEST = 2000

_OPAQUE = ("resource", "variant", "string_ref")


@collector.paused()
def lower(
    store: Variables,
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Sequence[Operation] = (),
    region: Region | None = None,
    done: Collection[Item] = (),
) -> Block:
    """Make a block from `feeds` to `fetches` that also runs `targets`, but nothing `done`."""
    graph = Pruned(store, feeds, [*fetches, *targets], region, done)
    _allow_depth(graph.depth)
    scope = _Scope(graph, None)
    parameters = scope.parameters(feeds)
    for tensor, feed in graph.fed.items():
        scope.values.setdefault(tensor, scope.values[feed])
    return scope.block(parameters, graph.nodes[region], fetches, targets)


def _allow_depth(depth: int) -> None:
    if depth > _DEEPEST:
        message = (
            f"The graph's loops and branches are nested {depth} deep, and jflow allows {_DEEPEST}. "
            "Use tf.case or tf.switch_case for a long chain of conditions."
        )
        raise errors.ResourceExhaustedError(None, None, message)
    if depth > _SHALLOW:
        sys.setrecursionlimit(
            max(sys.getrecursionlimit(), _CALLS_AROUND + _CALLS_PER_LEVEL * depth)
        )


class _Scope(Emitter):
    """One block while it is being made.

    Attributes:
      values: the value of each tensor, other than a variable.
      waits: what a user of a tensor must wait for besides its value, and what a control input
        stands for.
    """

    def __init__(self, graph: Pruned, parent: _Scope | None) -> None:
        super().__init__()
        self.graph, self.parent = graph, parent
        self.values: dict[Tensor, Value] = {}
        self.waits: dict[Item | graphs.Node, Values] = {}
        self._early: dict[tuple[graphs.Node | None, Variable], Value] = {}

    def parameters(self, tensors: Sequence[Tensor]) -> list[Value]:
        found = [self._new_value(tensor) for tensor in tensors]
        self.values.update(zip(tensors, found))
        return found

    def block(
        self,
        parameters: Sequence[Value],
        nodes: Sequence[graphs.Node],
        fetches: Sequence[Tensor],
        targets: Iterable[Item] = (),
        more_results: Sequence[Value] = (),
    ) -> Block:
        graph, early = self.graph, {}
        if graph.writes and any(node in graph.writes for node in nodes):
            if graph.blocking:
                nodes = ordering.unblocked_first(nodes, graph.needs, graph.blocking)
            nodes = ordering.writes_late(nodes, graph.needs, graph.writes)
            early = ordering.early_reads(nodes, graph.needs, graph.writes, self._variables_read)
        for node in nodes:
            for user, variable in early.get(node, ()):
                self._early[user, variable] = self._read(variable)
            if isinstance(node, Operation):
                self._add_operation(node)
            elif isinstance(node, Conditional):
                self._add_conditional(node)
            else:
                self._add_loop(node)
        results = [self._value(tensor, None, self.waits.get(tensor, ())) for tensor in fetches]
        after = self._waits_of([*fetches, *targets])
        return Block(parameters, self._nodes, [*results, *more_results], after)

    # Values

    def _new_value(self, tensor: Tensor, origin: Origin = Origin.DATA) -> Value:
        dtype, shape = tensor.dtype._numpy, tensor._shape
        if tensor in self.graph.flows:
            return Value(dtype, shape, Kind.TENSOR_ARRAY, origin, tensor)
        if tensor._variable is not None and self.graph.is_variable(tensor):
            dtype, shape = tensor._variable._attrs["dtype"]._numpy, tensor._variable._attrs["shape"]
        return Value(
            dtype, shape, Kind.OBJECTS if dtype.hasobject else Kind.NUMBERS, origin, tensor
        )

    def _value(self, tensor: Tensor, user: graphs.Node | None, after: Values = ()) -> Value:
        if (found := self.values.get(tensor)) is not None:
            return found
        if self.graph.is_variable(tensor):
            variable = self.graph.variable(tensor)
            return self._early.get((user, variable)) or self._read(variable, after)
        scope = self
        while scope.parent is not None and tensor not in scope.values:
            scope = scope.parent
        if tensor not in scope.values:
            scope.values[tensor] = constant(tensor.op._attrs["value"])
            scope.values[tensor].tensor = tensor
        return self.values.setdefault(tensor, scope.values[tensor])

    def _waits_of(self, items: Iterable[Item | graphs.Node]) -> Values:
        waits = self.waits
        found = [value for item in items if item in waits for value in waits[item]]
        return tuple(dict.fromkeys(found)) if found else ()

    # Variables

    def _variables_read(self, node: graphs.Node) -> list[Variable]:
        """List the variables whose values a node takes as inputs."""
        graph = self.graph
        if isinstance(node, Conditional):
            tensors = [node.selector]
        elif isinstance(node, Loop):
            tensors = [op.inputs[0] for op in graph.members[node] if op.type == "LoopVariable"]
        elif _only_names_a_variable(node):
            return []
        else:
            tensors = [t for at, t in enumerate(node.inputs) if at not in graph.refs.get(node, ())]
        return [graph.variable(tensor) for tensor in tensors if graph.is_variable(tensor)]

    def _read(self, variable: Variable, after: Values = ()) -> Value:
        attrs = variable.op._attrs
        dtype = attrs["dtype"]._numpy
        value = Value(dtype, attrs["shape"], Kind.OBJECTS if dtype.hasobject else Kind.NUMBERS)
        self._emit(primitives.read_op(variable), (), (value,), after)
        return value

    # Operations

    def _add_operation(self, source: Operation) -> None:
        after = self._waits_of((*source.inputs, *source.control_inputs))
        definition = registry.OPS[source.type]
        # A ControlTrigger runs whether or not what it waits for is dead.
        ignores_death = definition.takes_dead or source.type == "ControlTrigger"
        guards = after if self.graph.may_die and not ignores_death else ()
        if source.type == "NoOp" and len(after) > 1:
            op = primitives.after_all_op(source)
            self.waits[source] = self._emit(op, guards, (token(),), after).outputs
        elif source.type == "NoOp" or _only_names_a_variable(source):
            self.waits.update(dict.fromkeys([source, *source.outputs] if after else (), after))
        elif (source.type == "Const" or is_alias(definition)) and not guards:
            self._add_alias(source, after)
        else:
            self._add_kernel(source, after, guards)

    def _add_alias(self, source: Operation, after: Values) -> None:
        result = source.outputs[0]
        value = self._value(source.inputs[0] if source.inputs else result, source, after)
        if (axes := primitives.annotated(source)) is not None:
            op = Op(primitives.SHARD, source, {"axes": axes}, 1, [None])
            sharded = self._new_value(result, value.origin)
            value, after = self._emit(op, (value,), (sharded,), after).outputs[0], ()
        elif len(after) > 2:
            after = self._emit(primitives.after_all_op(source), (), (token(),), after).outputs
        self.waits[source] = after if value.constant is not None else (*after, value)
        if self.values.setdefault(result, value) is value and after:
            self.waits[result] = after

    def _add_kernel(self, source: Operation, after: Values, guards: Values) -> None:
        graph, refs = self.graph, self.graph.refs.get(source)
        tensors = (
            [t for at, t in enumerate(source.inputs) if at not in refs] if refs else source.inputs
        )
        inputs = tuple([self._value(tensor, source, after) for tensor in tensors])
        op = self._op(source, inputs)
        origin = _origin(op, inputs)
        outputs = tuple([self._new_value(tensor, origin) for tensor in source.outputs])
        if refs and not op.definition.gives_dead:
            # An output that stands for a variable is never used: its users read the variable.
            outputs = tuple([token() if v.tensor._variable else v for v in outputs])  # type: ignore[union-attr]
        if graph.may_die or not outputs:
            outputs += (token(),)
        self._emit(op, inputs + guards, outputs, () if guards else after)
        self.waits[source] = outputs[-1:]
        for tensor, value in zip(source.outputs, outputs):
            if tensor._variable is None:
                self.values.setdefault(tensor, value)
            elif tensor not in graph.fed:
                self.waits[tensor] = (value,) if op.definition.gives_dead else outputs[-1:]

    def _op(self, source: Operation, inputs: Values) -> Op:
        graph = self.graph
        try:
            definition = registry.find_definition(source)
        except errors.OpError as error:
            raise blamed(error, source) from None
        if BARRIER in source._attrs and all(value.kind is Kind.NUMBERS for value in inputs):
            definition = primitives.BARRIER
        dtypes = [
            None if t._variable or t.dtype.name in _OPAQUE or t in graph.flows else t.dtype._numpy
            for t in source.outputs
        ]
        op = Op(definition, source, source._attrs, len(inputs), dtypes)
        op.tensors = source.inputs
        if source in graph.refs:
            refs = {place: graph.variable(source.inputs[place]) for place in graph.refs[source]}
            op.take_refs(refs, list(graph.writes.get(source, ())))
        if definition.state is not None:
            op.counters = (graph.store.counter(source, definition.state),)
        if graph.flows:
            op.composite |= any(value.kind is Kind.TENSOR_ARRAY for value in inputs)
            if self._is_stray_write(source, definition):
                op.host = "writes a TensorArray whose new flow is not used"
        return op

    def _is_stray_write(self, source: Operation, definition: OpDefinition) -> bool:
        """Say whether an op writes a TensorArray that is then read through an earlier flow."""
        declared = source._signature.outputs
        if not (definition.flows and len(declared) == 1 and declared[0].name == "flow_out"):
            return False
        return not any(user in self.graph.ops for user in source.outputs[0]._consumers)

    # Control flow

    def _add_conditional(self, conditional: Conditional) -> None:
        graph = self.graph
        results = graph.members[conditional]
        outputs = [self._new_value(op.outputs[0]) for op in results]
        blocks, done = [], token()
        waits: dict[Item | graphs.Node, Values] = {}
        for branch in conditional.branches:
            items = graph.escapes[branch]
            escaped = [t for t in items if isinstance(t, Tensor) and not graph.is_variable(t)]
            outputs += map(self._new_value, escaped)
            awaited = [item for item in items if item not in escaped]
            # What waits for an op in a branch is dead unless the branch is taken.
            taken = [token()] if awaited and conditional.leaks and graph.may_die else []
            outputs += taken
            waits.update(dict.fromkeys(awaited, tuple(taken) or (done,)))
            fetches = [op.inputs[branch.index] for op in results] + escaped
            flags = [token().with_constant(DONE) for _ in taken]
            blocks.append(
                _Scope(graph, self).block((), graph.nodes[branch], fetches, awaited, flags)
            )
        selector = self._value(conditional.selector, conditional)
        is_static = conditional.leaks or selector.origin <= Origin.SHAPES
        attrs = {
            "shared": len(results),
            "_leaks": conditional.leaks,
            "_is_likely": _is_likely(conditional.selector),
            "is_static": is_static or self._is_fed(conditional.selector),
        }
        source = results[0] if results else conditional.selector.op
        op = primitives.control_op(primitives.CASE, source, attrs, blocks)
        self._add_control(conditional, op, (selector,), (*outputs, done), blocks)
        self.waits.update(waits)

    def _is_fed(self, tensor: Tensor) -> bool:
        """Say whether a tensor is a fed flag, such as `is_training`, or follows from that alone."""
        while tensor not in self.graph.fed and len(tensor.op.inputs) == 1:
            traits = registry.traits(tensor.op)
            if not (traits.forwards or traits.reshapes or tensor.op.type in ("Cast", "LogicalNot")):
                return False
            tensor = tensor.op.inputs[0]
        return tensor in self.graph.fed

    def _add_loop(self, loop: Loop) -> None:
        graph = self.graph
        members = graph.members[loop]
        variables = [op.outputs[0] for op in members if op.type == "LoopVariable"]
        results = [op for op in members if op.type != "LoopVariable"]
        recorded = list(dict.fromkeys(op.inputs[0] for op in results if op.type == "LoopHistory"))
        nexts = [variable.op.inputs[1] for variable in variables] + recorded
        blocks = []
        for fetches, awaited in (([loop.predicate], []), (nexts, list(graph.escapes[loop]))):
            scope, nodes = _Scope(graph, self), graph.ancestors(loop, [*fetches, *awaited])
            blocks.append(scope.block(scope.parameters(variables), nodes, fetches, awaited))
        _refuse_shared_effects(*blocks)

        outputs = {("LoopResult", tensor): self._new_value(tensor) for tensor in variables}
        for tensor in recorded:
            outputs["LoopHistory", tensor] = history()
        outputs[("LoopTrips",)] = Value(np.dtype(np.int32), ())  # type: ignore[index]
        firsts = tuple(self._value(variable.op.inputs[0], loop) for variable in variables)
        source = results[0] if results else loop.predicate.op
        op = primitives.control_op(primitives.WHILE, source, {"loop": loop}, blocks)
        for result in results:
            value = outputs[result.type, *result.inputs]  # type: ignore[index]
            self.values.setdefault(result.outputs[0], value)
            value.tensor = result.outputs[0]
        self._add_control(loop, op, firsts, (*outputs.values(), done := token()), blocks)
        self.waits.update(dict.fromkeys(graph.escapes[loop], (done,)))

    def _add_control(
        self, owner: graphs.Owner, op: Op, inputs: Values, outputs: Values, blocks: list[Block]
    ) -> None:
        used = set(itertools.chain(inputs, *(block.captures for block in blocks)))
        after = tuple(v for v in self._waits_of(self.graph.needs[owner]) if v not in used)
        self._emit(op, inputs, outputs, after, blocks)
        self.waits[owner] = outputs[-1:]
        for value in outputs if isinstance(owner, Conditional) else ():
            if value.tensor is not None:
                self.values.setdefault(value.tensor, value)
        for member in self.graph.members[owner]:
            if member.outputs[0] in self.values:
                self.waits[member] = (
                    (self.values[member.outputs[0]],) if self.graph.may_die else outputs[-1:]
                )


def _is_likely(selector: Tensor) -> bool:
    # `cond` puts an Identity after its predicate, and an import takes that away.
    return any(primitives.LIKELY in tensor.op._attrs for tensor in (selector, *selector.op.inputs))


def _only_names_a_variable(op: Operation) -> bool:
    if op.type in VARIABLE_OPS:
        return True
    return (
        bool(op.outputs) and op.outputs[0]._variable is not None and is_alias(registry.OPS[op.type])
    )


def _origin(op: Op, inputs: Values) -> Origin:
    if op.definition.shape_only:
        return Origin.SHAPES
    if not op.pure:
        return Origin.DATA
    origins = {value.origin for value in inputs}
    if Origin.DATA not in origins:
        return max(origins, default=Origin.CONSTANTS)
    # A program is keyed by the values that it needs concrete. For `[tf.shape(x)[0], n]` the key is
    # `n`, since a key of the whole vector would cut the step where x is computed. Inside a loop,
    # any cut would keep the loop from compiling, so there too the key is the integer itself.
    if op.source._region is None and origins <= {Origin.CONSTANTS, Origin.DATA}:
        return Origin.DATA
    for value in inputs:
        if value.origin is Origin.DATA:
            may_be_scalar = value.shape is None or value.size == 1
            if value.dtype.kind not in "iu" or not (op.definition.joins or may_be_scalar):
                return Origin.DATA
    return Origin.SHAPES_AND_SCALARS


def _refuse_shared_effects(test: Block, body: Block) -> None:
    """An op that both blocks need runs in each, which would show if it draws or assigns."""
    effects = {node.op.source for node in test.nodes if node.updates}
    for source in (node.op.source for node in body.nodes if node.updates):
        if source in effects:
            problem = (
                "is built in a loop's condition and also used by its body, so it would run twice."
                "\nBuild it in the body, and pass its result to the condition as a loop variable."
            )
            raise errors.UnimplementedError(None, source, source._explain(problem))
