"""`Emitter`: making the nodes of a block in order, with the states of their variables."""

from __future__ import annotations

from collections.abc import Sequence

from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.values import State, Value, Variable

Values = tuple[Value, ...]


class Emitter:
    """Gives each node the latest states, and has a write wait for the reads before it."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._states: dict[Variable, State] = {}
        self._readers: dict[Variable, list[Value]] = {}

    def _emit(
        self, op: Op, inputs: Values, outputs: Values, after: Values, blocks: Sequence[Block] = ()
    ) -> Node:
        states: tuple[State, ...] = ()
        updates: tuple[State, ...] = ()
        if op.reads or op.counters:
            known = self._states
            used, changed = (*op.reads, *op.counters), (*op.writes, *op.counters)
            states = tuple([known.get(v) or known.setdefault(v, State(v)) for v in used])
            for variable in op.reads:
                if variable not in changed:
                    self._readers.setdefault(variable, []).append(outputs[-1])
            if changed:
                readers = [value for each in changed for value in self._readers.pop(each, ())]
                after = tuple(dict.fromkeys([*after, *(r for r in readers if r not in inputs)]))
                known.update(zip(changed, updates := tuple(map(State, changed))))
        node = Node(op, inputs, outputs, after, states, updates)
        self._nodes.append(node.with_blocks(blocks) if blocks else node)
        return self._nodes[-1]
