"""Finding which values of a replicated computation differ between replicas, and how to hold each.

Forms only ever rise, so going over the block until none changes also settles its loops. A
TensorArray cannot change form, so there a user's form also raises that of what it uses.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence

from jflow.graph.replication import Replication, replication_of
from jflow.graph.shape_rules import is_known
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.values import Kind, Origin, Value, Variable
from jflow.ops.replicas.markers import INPUT, OUTPUT, SUM


class Form(enum.IntEnum):
    """How a value is held, or how a node runs."""

    SHARED = 0
    """Once for all replicas."""
    STACKED = 1
    """With a first axis over the replicas. A TensorArray has that axis in each element."""
    SEPARATE = 2
    """Once for each replica."""
    FIRST = 3
    """For replica 0 alone. That is all there is of a variable which the replicas wrote apart."""


DRAWS = ("RandomStandardNormal", "RandomUniform", "RandomUniformInt", "TruncatedNormal")
"""Random ops that draw for every replica at once if they are given a longer shape."""

ELEMENTS = {"HistoryWrite": 2, "TensorArrayScatterV3": 2, "TensorArrayWriteV3": 2}
"""For each op that puts elements into an array, the place of those among its inputs."""

_JOINS_ELEMENTS = ("HistoryConcat", "TensorArrayConcatV3", "TensorArraySplitV3")


def is_array(value: Value) -> bool:
    return value.kind is Kind.TENSOR_ARRAY


def has_effect(node: Node) -> bool:
    """Say whether each replica must run a node on the host, even on the same inputs."""
    op = node.op
    if op.pure or op.composite or op.reads or op.definition.read_only:
        return False
    if not node.inputs[: op.arity] and any(value.kind is Kind.OBJECTS for value in node.outputs):
        return False  # It only names a table, a queue or an iterator.
    return op.definition.host or any(v.kind is Kind.OBJECTS for v in node.inputs + node.outputs)


def case_results(node: Node) -> list[list[Value]]:
    """Give, for each block of a Case, the output that each of its results becomes."""
    shared = node.op.attrs["shared"]
    own = iter(node.outputs[shared:])
    return [
        [*node.outputs[:shared], *(next(own) for _ in block.results[shared:])]
        for block in node.blocks
    ]


def _replication(node: Node) -> Replication | None:
    """Find the computation that a node is part of. A loop around a whole one is part of none."""
    source = node.op.source
    if node.op.type == OUTPUT:
        return replication_of(source.inputs[0].op)
    if any(OUTPUT in block.op_types for block in node.blocks):
        return None
    # A loop that has been through a GraphDef has no mark of its own.
    inner = (_replication(each) for block in node.blocks for each in block.nodes)
    return replication_of(source) or next(filter(None, inner), None)


class Forms:
    """The form of each value and node of a block, at any depth."""

    def __init__(self, block: Block) -> None:
        nodes = [node for inner in block.walk() for node in inner.nodes]
        self._replications = {node: _replication(node) for node in nodes}
        self.shows_first = all(each.shows_first for each in self._replications.values() if each)
        self._forms: dict[Value | Node, Form] = {}
        self._counts: dict[Value | Node, int] = {}
        # Variables that the replicas of a computation have written apart, and reads of those.
        self._apart: set[tuple[Variable, Replication | None]] = set()
        self._apart_after: dict[Node, set[tuple[Variable, Replication | None]]] = {}
        self._reads: dict[Value, set[Replication | None]] = {}
        self._has_changed = True
        while self._has_changed:
            self._has_changed, self._apart = False, set()
            self._visit(block)

    def __getitem__(self, item: Value | Node) -> Form:
        return self._forms.get(item, Form.SHARED)

    def count(self, item: Value | Node) -> int:
        """Give the number of replicas that a value or a node is for."""
        return self._counts.get(item, 1)

    def seen_by(self, node: Node, value: Value) -> Form:
        """Outside their computation, replica 0's variables are the only ones."""
        is_apart = self._replications[node] in self._reads.get(value, ())
        return Form.FIRST if is_apart else self[value]

    def _raise(self, items: Iterable[Value | Node], form: Form, count: int) -> None:
        for item in items:
            if form > self[item]:
                self._forms[item], self._counts[item], self._has_changed = form, count, True

    def _visit(self, block: Block) -> None:
        for node in block.nodes:
            replication = self._replications[node]
            counts = map(self.count, node.inputs + node.captures + node.outputs)
            count = replication.replicas if replication else max(counts)
            if node.op.type in (INPUT, OUTPUT, SUM):
                self._visit_marker(node, count)
            elif node.op.definition is primitives.READ:
                among = {each for variable, each in self._apart if variable in node.op.reads}
                self._reads[node.outputs[0]] = among - {None}
            elif node.blocks:
                self._visit_control(node, count)
            elif count > 1:
                self._visit_kernel(node, count)

    def _visit_marker(self, node: Node, count: int) -> None:
        inputs, result = node.inputs[: node.op.arity], node.outputs[0]
        if node.op.type == INPUT and len(set(inputs)) > 1:
            form = Form.STACKED if result.kind is Kind.NUMBERS else Form.SEPARATE
            self._raise([result], form, len(inputs))
        elif node.op.type == SUM:
            self._counts[node], groups = count, inputs[1].shape
            if is_known(groups) and len(groups) == 2 and groups[0] > 1:
                self._raise([result], Form.STACKED, count)

    def _visit_kernel(self, node: Node, count: int) -> None:
        op, replication = node.op, self._replications[node]
        operands = node.inputs[: op.arity]
        arrays = list(filter(is_array, operands + node.outputs))
        forms = [self.seen_by(node, value) for value in (*operands, *arrays)]
        # What only makes a node dead does so for all replicas alike, unless it is held apart.
        forms += [self[guard] for guard in node.inputs[op.arity :] if self[guard] > Form.STACKED]
        form = max(forms, default=Form.SHARED)
        if any((variable, replication) in self._apart for variable in op.reads):
            form = Form.FIRST
        if op.writes:
            form = Form.FIRST if form else form
        elif replication and op.type in DRAWS and not form:
            form = Form.STACKED
        elif replication and (op.counters or has_effect(node)):
            form = max(form, Form.SEPARATE)
        elif form is Form.STACKED and not self._can_stack(node):
            form = Form.SEPARATE
        self._raise([node, *arrays], form, count)
        may_die = len(node.outputs) > len(op.dtypes)
        self._note_results(node, count, 0 if may_die else len(node.outputs))

    def _can_stack(self, node: Node) -> bool:
        op, traits = node.op, node.op.definition
        operands = enumerate(node.inputs[: op.arity])
        varying = {place for place, value in operands if self[value] and not is_array(value)}
        if traits.gives_dead or (traits.takes_dead and not traits.flows):
            return False
        if op.composite:
            return op.type not in _JOINS_ELEMENTS and varying <= {ELEMENTS.get(op.type)}
        if op.host or traits.host or op.counters or not varying.isdisjoint(op.concrete):
            return False
        texts = (value for value in node.inputs + node.outputs if value.kind is Kind.OBJECTS)
        return all(value.constant is not None for value in texts)

    def _note_results(self, node: Node, count: int, alive: int) -> None:
        """Give a node's outputs their forms. The first so many are `alive` in every replica."""
        op, form = node.op, self[node]
        if form and op.writes:
            self._apart.update((variable, self._replications[node]) for variable in op.writes)
        if form is Form.STACKED and (op.definition.shape_only or op.type == "TensorArraySizeV3"):
            return
        for place, value in enumerate(node.outputs):
            is_data = value.kind is Kind.NUMBERS and value.origin is Origin.DATA
            if form is Form.SEPARATE and place < alive and is_data and is_known(value.shape):
                self._raise([value], Form.STACKED, count)
            elif form is Form.SEPARATE or value.kind is not Kind.TOKEN:
                self._raise([value], form, count)

    def _visit_control(self, node: Node, count: int) -> None:
        is_loop = node.op.definition is primitives.WHILE
        if is_loop and self._replications[node]:
            self._apart |= self._apart_after.get(node, set())
        before, after = self._apart, set(self._apart)
        for block in node.blocks:
            self._apart = set(after if is_loop else before)
            self._visit(block)
            after |= self._apart
        self._has_changed |= self._apart_after.get(node, set()) != after
        self._apart, self._apart_after[node] = after, set(after)

        predicate = node.blocks[0].results[0] if is_loop else node.inputs[0]
        if self.seen_by(node, predicate):
            self._visit_unbatched(node, max(count, self.count(predicate)))
        elif is_loop:
            test, body = node.blocks
            rows = zip(node.inputs, body.results, node.outputs, test.parameters, body.parameters)
            for first, result, *held in rows:
                self._join(node, [first, result], held)
            width = len(node.inputs)
            for result, history in zip(body.results[width:], node.outputs[width:]):
                self._join(node, [result], [history])
        else:
            for block, outputs in zip(node.blocks, case_results(node)):
                for result, output in zip(block.results, outputs):
                    self._join(node, [result], [output])

    def _join(self, node: Node, sources: Sequence[Value], held: Sequence[Value]) -> None:
        """Give one form to the values that hold whichever of `sources` control flow gives them."""
        values, replication = [*sources, *held], self._replications[node]
        count = replication.replicas if replication else max(map(self.count, values))
        form = max(self.seen_by(node, value) for value in values)
        self._raise([*held, *filter(is_array, sources)], form, count)

    def _visit_unbatched(self, node: Node, count: int) -> None:
        """Have each replica run a loop or a conditional whose predicate is its own."""
        operands = node.inputs + node.captures + node.outputs
        form = max(Form.SEPARATE, *(self.seen_by(node, value) for value in operands))
        replication = self._replications[node]
        if node.op.writes or any((each, replication) in self._apart for each in node.op.reads):
            form = Form.FIRST
        self._raise([node, *filter(is_array, operands)], form, count)
        self._note_results(node, count, node.op.attrs.get("shared", len(node.outputs)))
