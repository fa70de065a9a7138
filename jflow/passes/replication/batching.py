"""Turning the graph of one replica into nodes that do the work of all.

Most nodes run once, on values with a first axis over the replicas, which a mesh then splits. One
that cannot is copied for each replica.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.graph import errors
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.emitting import Emitter, Values
from jflow.ir.evaluator import blamed
from jflow.ir.op import Op
from jflow.ir.values import Value, constant
from jflow.ops.replicas.markers import INPUT, OUTPUT, SUM
from jflow.passes.replication import stacked_ops
from jflow.passes.replication.forms import (
    DRAWS,
    ELEMENTS,
    Form,
    Forms,
    case_results,
    has_effect,
    is_array,
)
from jflow.passes.replication.scope import Scope, renewed
from jflow.passes.target import Target

_FIRST_AXIS = constant(np.int32(0))


def batch_replicas(block: Block, target: Target) -> Block:
    if block.op_types.isdisjoint([INPUT, OUTPUT]):
        return block
    forms = Forms(block)
    for value in block.results:
        if forms[value] and not forms.shows_first:
            problem = "has a value in each replica.\nReturn it from the computation."
            raise _refusal(block.producers[value], problem)
    batcher = _Batcher(forms, None, block)
    results = tuple(batcher.replica(value, 0) for value in block.results)
    return batcher.finished(block.parameters, results, block.after)


def _refusal(node: Node, problem: str) -> Exception:
    return blamed(errors.UnimplementedError(None, None, problem), node.op.source)


def _unknown_replicas(node: Node) -> Exception:
    return _refusal(
        node,
        "needs each replica's own copy of a variable that the replicas wrote differently, and "
        "jflow keeps only replica 0's.\nWrite the same in all, with cross_replica_sum or "
        "CrossShardOptimizer, or take only replica 0's result (outputs_from_all_shards=False).",
    )


class _Batcher(Scope):
    """Making one defines the parameters of `block`, and batches its nodes."""

    def __init__(self, forms: Forms, outer: Scope | None, block: Block) -> None:
        super().__init__(forms, outer)
        self._block = block
        # For the first replica's output of a computation: every replica's, and their stack.
        self._outputs: dict[Value, tuple[Values, Value]] = {}
        self.parameters = self.define_all(block.parameters)
        markers = {INPUT: self._enter, OUTPUT: self._leave, SUM: self._sum}
        for node in block.nodes:
            self.source, form = node.op.source, forms[node]
            if node.op.type in markers:
                if is_array(node.inputs[0]):
                    raise _refusal(node, "cannot pass on a TensorArray.\nPass its stack().")
                markers[node.op.type](node)
            elif form > Form.STACKED:
                self._run_apart(node)
            elif node.blocks:
                (self._loop if node.op.definition is primitives.WHILE else self._case)(node)
            elif form is Form.STACKED:
                self._run_stacked(node)
            elif not self._join_outputs(node):
                self._run(node, node.op, node.inputs[: node.op.arity], node.outputs)

    def _run(self, node: Node, op: Op, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        """Add a node that waits for what `node` does, and is dead if that is."""
        guards = self.held(node.inputs[node.op.arity :])
        self.emit(op, (*inputs, *guards), tuple(outputs), self.held(node.after))

    def _forward(self, node: Node, value: Value, output: Value, is_last: bool = True) -> None:
        """Define one of the outputs of a node that has been replaced, and at last its token."""
        op = Op(stacked_ops.FORWARD, node.op.source, {}, 1, [None])
        token = node.outputs[len(node.op.dtypes) :] if is_last else ()
        self._run(node, op, [value], [output, *token])

    # Values that enter, leave and cross the replicas

    def _enter(self, node: Node) -> None:
        inputs, result = node.inputs[: node.op.arity], node.outputs[0]
        if any(self.forms[value] for value in inputs):
            raise _refusal(node, "takes a tensor from inside another replicated computation.")
        form = self.forms[result]
        if form is Form.STACKED:
            inputs = (self._shards(inputs) or self.pack(inputs),)
        outputs = self.define(result, form)
        for value, output in zip(inputs, outputs):
            self._forward(node, value, output, output is outputs[-1])

    def _shards(self, parts: Values) -> Value | None:
        """Stack all the results of a Split without taking its input apart."""
        split = self._block.producers.get(parts[0])
        if split is None or split.op.type != "Split" or split.outputs != parts:
            return None
        axis, whole = split.inputs
        if axis.constant is None:
            return None
        attrs = {"axis": axis.constant.item(), "replicas": len(parts)}
        op = Op(stacked_ops.SPLIT_SHARDS, split.op.source, attrs, 1, [whole.dtype])
        self._run(split, op, [whole], [stack := renewed(parts[0], len(parts))])
        return stack

    def _leave(self, node: Node) -> None:
        value, outputs = node.inputs[0], node.outputs[: len(node.op.dtypes)]
        form = self.forms.seen_by(node, value)
        if form is Form.FIRST and any(self._block.uses[each] for each in outputs[1:]):
            raise _unknown_replicas(node)
        for index, output in enumerate(outputs):
            own = self.replica(value, 0 if form is Form.FIRST else index)
            self._forward(node, own, output, output is outputs[-1])
        if form is Form.STACKED and len(outputs) == len(node.outputs):
            stack = renewed(value, len(outputs))
            self._forward(node, self.stack(value, len(outputs)), stack)
            self._outputs[outputs[0]] = outputs, stack

    def _join_outputs(self, node: Node) -> bool:
        """Have an op that puts every replica's output together take their stack instead."""
        op = node.op
        if not node.inputs or node.inputs[0] not in self._outputs:
            return False
        outputs, stack = self._outputs[node.inputs[0]]
        if node.inputs[: len(outputs)] != outputs:
            return False
        others, result = node.inputs[len(outputs) :], node.outputs[0]
        if op.type == "ConcatV2" and len(others) == 1 and others[0].constant is not None:
            axis = others[0].constant.item()
            stack = self.apply(stacked_ops.JOIN_SHARDS, stack, like=result, axis=axis)
        elif op.type == "AddN" and not others:
            stack = self.apply("Sum", stack, _FIRST_AXIS, like=result)
        elif op.type != "Pack" or others or op.attrs["axis"]:
            return False
        self._forward(node, stack, result)
        return True

    def _sum(self, node: Node) -> None:
        x, count = node.inputs[0], self.forms.count(node)
        groups = _groups(node, count)
        if self.forms.seen_by(node, x) is Form.FIRST:
            raise _unknown_replicas(node)
        if len(groups) == 1:
            total = self._total(x, count)
        else:
            stack = self.stack(x, count)
            total = self.apply(stacked_ops.GROUP_SUMS, stack, like=stack, groups=groups)
        self._forward(node, total, self.define(node.outputs[0], Form.STACKED)[0])

    def _total(self, x: Value, count: int) -> Value:
        """Add up the replicas' values. A weight's gradient is taken on all their rows at once."""
        maker = self._block.producers.get(x)
        is_mapped = maker is not None and self.forms[maker] is Form.STACKED
        if maker and is_mapped and len(maker.outputs) == 1 and self._block.uses[x] == 1:
            stacked = {at for at, value in enumerate(maker.inputs) if self.forms[value]}
            inputs = None
            if maker.op.type == "AddN":
                inputs = [self._total(term, count) for term in maker.inputs]
            elif stacked == set(maker.op.summed_batches):
                inputs = [
                    self._all_rows(value, count) if at in stacked else value
                    for at, value in enumerate(maker.inputs)
                ]
            if inputs:
                self._run(maker, maker.op, inputs, [total := renewed(x)])
                return total
        return self.apply("Sum", self.stack(x, count), _FIRST_AXIS, like=x)

    def _all_rows(self, x: Value, count: int) -> Value:
        like = x.with_shape(x.shape and (None, *x.shape[1:]))
        return self.apply(stacked_ops.JOIN_SHARDS, self.stack(x, count), like=like, axis=0)

    # Nodes that run once for all replicas

    def _run_stacked(self, node: Node) -> None:
        op, count = node.op, self.forms.count(node)
        inputs = node.inputs[: op.arity]
        if op.definition.shape_only:
            self._run(node, op, [self.replica(value, 0) for value in inputs], node.outputs)
        elif op.composite:
            self._run_on_array(node, count)
        elif op.type in DRAWS:
            shape, *bounds = inputs
            first = constant(np.array([count], shape.dtype))
            longer = self.apply("ConcatV2", first, shape, _FIRST_AXIS, like=shape.with_shape(None))
            drawn, *token = self.define_all(node.outputs)
            self._run(node, op, [longer, *bounds], [drawn, *token])
            self.set_stack(node.outputs[0], self.apply(stacked_ops.SPREAD, drawn, like=drawn))
        else:
            places = tuple(place for place, value in enumerate(inputs) if self.forms[value])
            stacks = [self.stack(x, count) if self.forms[x] else x for x in inputs]
            self._run(
                node, stacked_ops.Mapped(op, places, count), stacks, self.define_all(node.outputs)
            )

    def _run_on_array(self, node: Node, count: int) -> None:
        op, inputs = node.op, list(node.inputs[: node.op.arity])
        for place, value in enumerate(inputs):
            if place == ELEMENTS.get(op.type) and not is_array(value):
                inputs[place] = self.stack(value, count)
                if op.type == "TensorArrayScatterV3":
                    inputs[place] = self._swapped(inputs[place], None)
            else:
                [inputs[place]] = self.held([value])
        outputs = self.define_all(node.outputs)
        if op.type == "TensorArrayGatherV3":
            like, outputs = outputs[0], (outputs[0].with_shape(None), *outputs[1:])
        self._run(node, stacked_ops.on_stacked_elements(op, count), inputs, outputs)
        if op.type == "TensorArrayGatherV3":
            self.set_stack(node.outputs[0], self._swapped(outputs[0], like))

    def _swapped(self, value: Value, like: Value | None) -> Value:
        return self.apply(stacked_ops.SWAP_AXES, value, like=like or value.with_shape(None))

    def _nested(self, block: Block, targets: Sequence[Value], recorded: int = 0) -> Block:
        """Batch a block whose results become `targets`, the last so many of which are histories."""
        inner = _Batcher(self.forms, self, block)
        results: list[Value] = []
        for place, (value, target) in enumerate(zip(block.results, targets)):
            results += inner.converted(value, target, place >= len(targets) - recorded)
        return inner.finished(inner.parameters, tuple(results), block.after)

    def _case(self, node: Node) -> None:
        blocks = list(map(self._nested, node.blocks, case_results(node)))
        shared = len(self.define_all(node.outputs[: node.op.attrs["shared"]]))
        attrs = {**node.op.attrs, "shared": shared}
        op = primitives.control_op(primitives.CASE, node.op.source, attrs, blocks)
        self.emit(op, node.inputs, self.define_all(node.outputs), self.held(node.after), *blocks)

    def _loop(self, node: Node) -> None:
        test, body = node.blocks
        pairs = zip(node.inputs, node.outputs)
        firsts = tuple(part for first, last in pairs for part in self.converted(first, last))
        count = len(body.results)
        blocks = (
            self._nested(test, test.results),
            self._nested(body, node.outputs[:count], count - len(node.inputs)),
        )
        self.emit(node.op, firsts, self.define_all(node.outputs), self.held(node.after), *blocks)

    # Nodes that run once for each replica

    def _run_apart(self, node: Node) -> None:
        form = self.forms[node]
        for inner in (each for top in node.blocks for b in top.walk() for each in b.nodes):
            if inner.op.type in (INPUT, OUTPUT, SUM):
                raise _refusal(
                    inner,
                    "is in a loop or a branch whose predicate differs between replicas.\nMove it "
                    "out, or give every replica the same predicate.",
                )
            if form is Form.FIRST and has_effect(inner):
                raise _unknown_replicas(inner)
        if form is Form.FIRST and has_effect(node):
            raise _unknown_replicas(node)
        taken = node.inputs if node.blocks else node.inputs[: node.op.arity]
        made = [self.define(value, form) for value in node.outputs]
        for index, outputs in enumerate(zip(*made)):
            own = {value: self.replica(value, index) for value in taken + node.captures}
            inputs = [own[value] for value in taken]
            for guard in node.inputs[len(taken) :]:
                is_apart = self.forms[guard] > Form.STACKED
                inputs += [self.replica(guard, index)] if is_apart else self.held([guard])
            blocks = [_Copier(own).copy(block) for block in node.blocks]
            self.emit(node.op, tuple(inputs), outputs, self.held(node.after), *blocks)
        for value in node.outputs:
            if self.forms[value] is Form.STACKED:
                self.stack(value, self.forms.count(value))


class _Copier(Emitter):
    """Copies a nested block for one replica, given that replica's form of what it captures."""

    def __init__(self, values: dict[Value, Value]) -> None:
        super().__init__()
        self._values = dict(values)

    def _define(self, values: Values) -> Values:
        return tuple(self._values.setdefault(value, renewed(value)) for value in values)

    def _used(self, values: Values) -> Values:
        return tuple(self._values.get(value, value) for value in values)

    def copy(self, block: Block) -> Block:
        parameters = self._define(block.parameters)
        for node in block.nodes:
            blocks = [_Copier(self._values).copy(inner) for inner in node.blocks]
            inputs, after = self._used(node.inputs), self._used(node.after)
            self._emit(node.op, inputs, self._define(node.outputs), after, blocks)
        return Block(parameters, self._nodes, self._used(block.results), self._used(block.after))


def _groups(node: Node, count: int) -> tuple[tuple[int, ...], ...]:
    groups = node.inputs[1].constant
    if groups is None:
        raise _refusal(node, "needs a constant group_assignment.")
    if not groups.size and len(groups) < 2:
        return (tuple(range(count)),)
    if groups.ndim != 2 or sorted(groups.flat) != list(range(count)):
        problem = (
            f"has group_assignment={groups.tolist()}.\n"
            f"Give a list of groups that name each of the {count} replicas once."
        )
        raise blamed(errors.invalid(problem), node.op.source)
    return tuple(map(tuple, groups.tolist()))
