"""Rolling an unrolled loop up again, so that compiling it takes no longer than one trip does."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from jflow.graph.registry import OpDefinition
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.rewriting import Builder, new_node, rewrite
from jflow.ir.values import SMALL, Value, constant, history, token
from jflow.passes.common_subexpressions import identity
from jflow.passes.repetition import LEAST_TRIPS, Repetition, Source, repetitions
from jflow.passes.stacking import ROW, STACKED, Stacks, rows_like
from jflow.passes.target import Target

LEAST_SIZE = 300
"""A block of fewer ops compiles soon enough as it is."""

_COUNTER = np.dtype(np.int32)


def roll_loops(block: Block, target: Target) -> Block:
    # On a mesh, XLA could come to add up the devices' gradients on every trip.
    if block.size < LEAST_SIZE or target.has_mesh:
        return block
    found = list(repetitions(block))
    if not found:
        return block
    roller = _Roller(block)
    for repetition in found:
        roller.roll(repetition)
    return roller.finish()


class _Roller:
    def __init__(self, block: Block) -> None:
        self._block, self._stacks = block, Stacks()
        self._places = {node: at for at, node in enumerate(block.nodes)}
        self._nodes: list[Node] = []
        # What stands in for a value of a trip, to those that only wait for it.
        self._awaited: dict[Value, Value] = {}
        self._next = 0
        self._is_changed = False

    def _emit(
        self,
        nodes: list[Node],
        at: Node,
        op: str | OpDefinition,
        *inputs: Value,
        like: Value,
        **settings: object,
    ) -> Value:
        nodes.append(new_node(op, inputs, at.op.source, like=like, **settings))
        return nodes[-1].outputs[0]

    def _keep(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self._nodes.append(node._replace(after=self._waits(node.after)) if node.after else node)
            if len(node.outputs) >= LEAST_TRIPS:
                self._stacks.add_parts(functools.partial(self._emit, self._nodes, node), node)

    def _waits(self, values: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(dict.fromkeys(self._awaited.get(value, value) for value in values))

    def roll(self, repetition: Repetition) -> None:
        """Replace a repetition by a loop, unless the nodes between its trips are in the way."""
        members = {node for trip in repetition.trips for node in trip}
        start, stop = (
            self._places[repetition.trips[0][0]],
            self._places[repetition.trips[-1][-1]] + 1,
        )
        made = {value for node in members for value in node.outputs}
        earlier, later, late = list[Node](), list[Node](), set[object]()
        for node in (node for node in self._block.nodes[start:stop] if node not in members):
            # A program runs the loop whatever waits for it, and writes nothing if a check fails.
            after = tuple(value for value in node.after if value not in made or node.op.writes)
            taken = (*node.inputs, *node.captures, *after, *node.states)
            if made.isdisjoint(taken) and late.isdisjoint(taken):
                earlier.append(node._replace(after=after))
            else:
                later.append(node)
                late.update(node.outputs, node.updates)
        if not all(late.isdisjoint(node.inputs + node.after) for node in members):
            return
        if self._would_stack_weights(repetition):
            return
        self._keep([*self._block.nodes[self._next : start], *earlier])
        self._add_loop(repetition, members)
        self._keep(later)
        self._next, self._is_changed = stop, True

    def _would_stack_weights(self, repetition: Repetition) -> bool:
        """Say whether each trip is a layer with large weights, which must not be copied."""
        for first, second in zip(repetition.trips[-2], repetition.trips[-1]):
            for a, b in zip(first.inputs, second.inputs):
                maker = self._block.producers.get(b)
                is_weight = b.constant is not None or (maker is not None and maker.op.reads)
                if is_weight and (b.size or 0) > SMALL and a is not b:
                    return True
        return False

    def _add_loop(self, repetition: Repetition, members: set[Node]) -> None:
        trips, count = repetition.trips, len(repetition.trips)
        emit = functools.partial(self._emit, self._nodes, trips[0][0])
        body = _Body(repetition)
        for place, (node, sources) in enumerate(zip(trips[0], repetition.sources)):
            inputs = []
            for slot, source in enumerate(sources):
                column = [trip[place].inputs[slot] for trip in trips]
                if source is not None:
                    inputs.append(body.carried(source, column[: source.lag]))
                elif len(set(map(identity, column))) == 1:
                    inputs.append(column[0])
                else:
                    inputs.append(body.row(*self._stacks.find(emit, column), column[0]))
            body.add(node, inputs)
        # Only those records are kept that something turns out to use.
        columns = [
            [*each] for each in zip(*([v for n in trip for v in n.outputs] for trip in trips))
        ]
        used = {v for n in self._block.nodes if n not in members for v in n.inputs + n.captures}
        used.update(self._block.results)
        wanted = [at for at, column in enumerate(columns) if not used.isdisjoint(column)]
        made = {value for column in columns for value in column}
        after = [v for trip in trips for node in trip for v in node.after if v not in made]
        loop = body.loop(wanted, count, self._waits(after))
        self._nodes.append(loop)
        records = dict(zip(wanted, loop.outputs[len(loop.inputs) :]))
        for at, column in enumerate(columns):
            if at not in records:
                self._awaited.update(dict.fromkeys(column, loop.outputs[-1]))
                continue
            stack = emit(STACKED, records[at], like=rows_like(column[0], count))
            self._stacks.add(stack, column)
            for trip, value in enumerate(column):
                emit(ROW, stack, constant(_COUNTER.type(trip)), like=value, first=0, step=1)
                self._nodes[-1] = self._nodes[-1]._replace(outputs=(value,))
                self._awaited[value] = loop.outputs[-1]

    def finish(self) -> Block:
        block = self._block
        if not self._is_changed:
            return block
        self._keep(block.nodes[self._next :])

        def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
            joined = self._stacks.joined(builder.emit, node) if len(node.outputs) == 1 else None
            return None if joined is None else [joined]

        return rewrite(
            Block(block.parameters, self._nodes, block.results, self._waits(block.after)), rule
        )


class _Body:
    """One trip, with a loop variable for each value that a later trip takes."""

    def __init__(self, repetition: Repetition) -> None:
        self._source = repetition.trips[0][0].op.source
        self._outputs = [[Value(v.dtype, v.shape) for v in n.outputs] for n in repetition.trips[0]]
        self._counter, self._nodes, self._added = Value(_COUNTER, ()), list[Node](), 0
        self._firsts, self._parameters = [constant(_COUNTER.type(0))], [self._counter]
        self._nexts = [
            self._emit("AddV2", self._counter, constant(_COUNTER.type(1)), like=self._counter)
        ]
        self._shared: dict[object, Value] = {}

    def _emit(
        self, op: str | OpDefinition, *inputs: Value, like: Value, **settings: object
    ) -> Value:
        self._nodes.append(new_node(op, inputs, self._source, like=like, **settings))
        return self._nodes[-1].outputs[0]

    def add(self, node: Node, inputs: Sequence[Value]) -> None:
        self._nodes.append(Node(node.op, tuple(inputs), tuple(self._outputs[self._added])))
        self._added += 1

    def carried(self, source: Source, firsts: Sequence[Value]) -> Value:
        """Give an output of an earlier trip, for which the first trips take `firsts`."""
        value = self._outputs[source.place][source.index]
        for start in reversed(range(source.lag)):
            key = source.place, source.index, *map(identity, firsts[start:])
            if key not in self._shared:
                self._shared[key] = value.with_shape(value.shape)
                self._firsts.append(firsts[start])
                self._parameters.append(self._shared[key])
                self._nexts.append(value)
            value = self._shared[key]
        return value

    def row(self, stack: Value, first: int, step: int, like: Value) -> Value:
        if (key := (stack, first, step)) not in self._shared:
            self._shared[key] = self._emit(
                ROW, stack, self._counter, like=like, first=first, step=step
            )
        return self._shared[key]

    def loop(self, recorded: Sequence[int], count: int, after: tuple[Value, ...]) -> Node:
        outputs = [value for each in self._outputs for value in each]
        # An op whose result is not used may still fail a check.
        body = Block(
            self._parameters,
            self._nodes,
            [*self._nexts, *(outputs[at] for at in recorded)],
            outputs,
        )
        given = [value.with_shape(value.shape) for value in self._parameters]
        limit, truth = constant(_COUNTER.type(count)), Value(np.dtype(bool), ())
        less = new_node("Less", (given[0], limit), self._source, like=truth)
        blocks = [Block(given, [less], less.outputs), body]
        op = primitives.control_op(primitives.WHILE, self._source, {"loop": object()}, blocks)
        lasts = [value.with_shape(value.shape) for value in self._parameters]
        results = (*lasts, *(history() for _ in recorded), Value(_COUNTER, ()), token())
        return Node(op, tuple(self._firsts), results, after).with_blocks(blocks)
