"""Nodes and blocks. Neither changes once it is made: a pass makes new ones."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from jflow.graph.context import DEAD, Array
from jflow.graph.operation import Operation
from jflow.ir.op import Op
from jflow.ir.values import State, Value, Variable

Result = TypeVar("Result")


class _Fields(NamedTuple):
    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    after: tuple[Value, ...] = ()
    states: tuple[State, ...] = ()
    updates: tuple[State, ...] = ()
    blocks: tuple[Block, ...] = ()
    captures: tuple[Value, ...] = ()


class Node(_Fields):
    """One use of an op. It can run as soon as all that it takes is ready: nothing else orders it.

    Attributes:
      outputs: the op's results, and then a token if it has none or may be dead.
      after: values that it waits for and does not use.
      states: the state in which it finds each variable that it uses.
      updates: the state in which it leaves each that it changes.
      blocks: its branches, or its condition and body.
      captures: the outer values that those use.
    """

    __slots__ = ()

    # Two nodes are the same only if they are one object.
    __hash__ = object.__hash__
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    def with_blocks(self, blocks: Iterable[Block]) -> Node:
        blocks = tuple(blocks)
        captures = dict.fromkeys(value for block in blocks for value in block.captures)
        return self._replace(blocks=blocks, captures=tuple(captures))

    def is_dead(self, inputs: Sequence[Array]) -> bool:
        """Say whether these inputs make the node skip its work, and give `DEAD` for each output."""
        combine = all if self.op.definition.takes_dead else any
        return combine(value is DEAD for value in inputs[: len(self.inputs)])


class Block:
    """Nodes in an order in which they can run, from parameters to results.

    A nested block uses the values around it directly. `after` has the values that must be computed
    although nothing uses them, such as the tokens of a run's targets.
    """

    def __init__(
        self,
        parameters: Iterable[Value],
        nodes: Iterable[Node],
        results: Iterable[Value],
        after: Iterable[Value] = (),
    ) -> None:
        self.parameters = tuple(parameters)
        self.nodes = tuple(nodes)
        self.results = tuple(results)
        self.after = tuple(after)
        self._analyses: dict[Callable[[Block], object], object] = {}

    def analysis(self, analyze: Callable[[Block], Result]) -> Result:
        """Give `analyze(self)`, which is computed only once."""
        if analyze not in self._analyses:
            self._analyses[analyze] = analyze(self)
        return self._analyses[analyze]  # type: ignore[return-value]

    def walk(self) -> Iterator[Block]:
        """Give this block and those nested in it, at any depth."""
        pending = [self]
        while pending:
            yield (block := pending.pop())
            pending += [inner for node in block.nodes if node.blocks for inner in node.blocks]

    @functools.cached_property
    def op_types(self) -> set[str]:
        """The types of its ops, at any depth."""
        return {node.op.type for block in self.walk() for node in block.nodes}

    @functools.cached_property
    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    @functools.cached_property
    def uses(self) -> collections.Counter[Value]:
        """How many times each value is an input, a capture or a result."""
        counts = collections.Counter(v for node in self.nodes for v in node.inputs + node.captures)
        counts.update(self.results)
        return counts

    @functools.cached_property
    def captures(self) -> list[Value]:
        """The values that it uses and does not define, apart from constants."""
        own = {*self.parameters, *self.producers}
        return [value for value in self.uses if value.constant is None and value not in own]

    @functools.cached_property
    def constants(self) -> dict[Value, Array]:
        found = {v: v.constant for n in self.nodes for v in n.inputs if v.constant is not None}
        found.update((v, v.constant) for v in self.results if v.constant is not None)
        return found

    @functools.cached_property
    def schedule(self) -> list[tuple[Node, tuple[Value, ...], list[Value]]]:
        """Each node with its inputs and captures, and the values that nothing needs after it."""
        needed = {*self.results, *self.constants}
        found = []
        for node in reversed(self.nodes):
            operands, spent = node.inputs + node.captures, []
            for value in operands + node.outputs:
                if value not in needed:
                    needed.add(value)
                    spent.append(value)
            found.append((node, operands, spent))
        return found[::-1]

    @functools.cached_property
    def size(self) -> int:
        """How many ops XLA has to compile for it."""
        return sum([node.op.size for node in self.nodes])

    @functools.cached_property
    def _stateful(self) -> list[Op]:
        return [node.op for node in self.nodes if node.states]

    @functools.cached_property
    def reads(self) -> list[Variable]:
        return list(dict.fromkeys(variable for op in self._stateful for variable in op.reads))

    @functools.cached_property
    def writes(self) -> list[Variable]:
        return list(dict.fromkeys(variable for op in self._stateful for variable in op.writes))

    @functools.cached_property
    def counters(self) -> list[Variable]:
        return list(dict.fromkeys(variable for op in self._stateful for variable in op.counters))

    @functools.cached_property
    def predecessors(self) -> dict[Node, list[Node]]:
        """For each node, those of this block that must come before it."""
        makers: dict[Value | State, Node] = {}
        found = {}
        for node in self.nodes:
            taken = node.inputs + node.captures + node.after + node.states
            found[node] = [makers[each] for each in taken if each in makers]
            for each in node.outputs + node.updates:
                makers[each] = node
        return found


def excerpt(nodes: Sequence[Node], live: Container[Value]) -> Block:
    """Make a block of some nodes of another, which gives those of their outputs that are `live`."""
    used = dict.fromkeys([value for node in nodes for value in node.inputs + node.captures])
    results, after = [], []
    for node in nodes:
        is_used = False
        for value in node.outputs:
            if used.pop(value, True) is None:
                is_used = True
            if value in live:
                results.append(value)
        if not is_used:
            after.append(node.outputs[-1])
    parameters = [value for value in used if value.constant is None]
    return Block(parameters, nodes, results, after)


def needed_nodes(
    nodes: Sequence[Node],
    roots: Iterable[Value],
    given: Collection[Value] = (),
    keeps: Callable[[Node], bool] | None = None,
) -> list[Node]:
    """List the nodes that `keeps` asks for, and those that they or `roots` need but for `given`."""
    needed: set[Value | State] = {value for value in roots if value not in given}
    found = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs + node.updates) or (keeps and keeps(node)):
            found.append(node)
            taken = node.inputs + node.captures + node.after + node.states
            needed.update([each for each in taken if each not in given] if given else taken)
    return found[::-1]


def last_operation(nodes: Sequence[Node]) -> Operation:
    """Give the operation after which messages name some nodes: the last that does any work."""
    return next((node for node in reversed(nodes) if node.op.size), nodes[-1]).op.source
