"""`Scope`: a block while it is being batched, which gives any value in the form that is wanted."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from jflow.graph.operation import Operation
from jflow.graph.registry import OpDefinition
from jflow.ir.blocks import Block
from jflow.ir.emitting import Emitter, Values
from jflow.ir.op import Op
from jflow.ir.rewriting import new_node
from jflow.ir.values import Kind, Value
from jflow.passes.replication import stacked_ops
from jflow.passes.replication.forms import Form, Forms, is_array


def renewed(value: Value, replicas: int | None = None) -> Value:
    """Make a value like another, or a stack of such. It stands for no tensor of the graph."""
    is_stacked = replicas is not None and value.kind is Kind.NUMBERS
    shape = stacked_ops.stacked_shape(value.shape, replicas or 0) if is_stacked else value.shape
    return Value(value.dtype, shape, value.kind, value.origin)


class Scope(Emitter):
    """A shared value stays itself. Any other is converted where it is first needed.

    Attributes:
      source: the operation that errors name for the nodes that are being made.
    """

    source: Operation

    def __init__(self, forms: Forms, outer: Scope | None) -> None:
        super().__init__()
        self.forms = forms
        # By value and replica, or by value and None for its stack.
        self._known: collections.ChainMap[tuple[Value, int | None], Value] = (
            collections.ChainMap() if outer is None else outer._known.new_child()
        )
        if outer is not None:
            self.source = outer.source

    def emit(self, op: Op, inputs: Values, outputs: Values, after: Values, *blocks: Block) -> None:
        self._emit(op, inputs, outputs, after, blocks)

    def apply(self, op: str | OpDefinition, *inputs: Value, like: Value, **attrs: object) -> Value:
        """Add a pure node with one output, of the dtype and shape of `like`."""
        node = new_node(op, inputs, self.source, like=like, **attrs)
        self._nodes.append(node)
        return node.outputs[0]

    def finished(self, parameters: Sequence[Value], results: Values, after: Values) -> Block:
        return Block(parameters, self._nodes, results, self.held(after))

    def define(self, value: Value, form: Form) -> Values:
        """Make what a node or a block that has this form gives for `value`."""
        count = self.forms.count(value)
        if not self.forms[value]:
            return (value,)
        if form is Form.STACKED:
            return (self._known.setdefault((value, None), renewed(value, count)),)
        replicas = range(1 if form is Form.FIRST else count)
        return tuple(self._known.setdefault((value, at), renewed(value)) for at in replicas)

    def define_all(self, values: Iterable[Value]) -> Values:
        return tuple(part for value in values for part in self.define(value, self.forms[value]))

    def set_stack(self, value: Value, stack: Value) -> None:
        self._known[value, None] = stack

    def held(self, values: Iterable[Value]) -> Values:
        """Give whatever holds these values, which is what to wait for."""
        found: list[Value] = []
        for value in values:
            if not self.forms[value]:
                found.append(value)
            elif (value, None) in self._known:
                found.append(self._known[value, None])
            else:
                keys = ((value, at) for at in range(self.forms.count(value)))
                found += [self._known[key] for key in keys if key in self._known]
        return tuple(found)

    def replica(self, value: Value, index: int) -> Value:
        if not self.forms[value]:
            return value
        if (value, index) not in self._known:
            row = self.apply(stacked_ops.REPLICA, self._known[value, None], like=value, index=index)
            self._known[value, index] = row
        return self._known[value, index]

    def stack(self, value: Value, count: int) -> Value:
        like = renewed(value, count)
        if not self.forms[value]:
            return self.apply(stacked_ops.TO_EACH, value, like=like, replicas=count)
        if (value, None) not in self._known:
            self._known[value, None] = self.pack([self.replica(value, at) for at in range(count)])
        return self._known[value, None]

    def pack(self, rows: Sequence[Value]) -> Value:
        stack = self.apply("Pack", *rows, like=renewed(rows[0], len(rows)))
        return self.apply(stacked_ops.SPREAD, stack, like=stack)

    def converted(self, value: Value, target: Value, is_recorded: bool = False) -> Values:
        """Give `value` in the form of `target`, which control flow sets to it or records it in."""
        form, count = self.forms[target], self.forms.count(target)
        if form is not Form.STACKED:
            replicas = range(count if form is Form.SEPARATE else 1)
            return tuple(self.replica(value, at) for at in replicas)
        # The flow of an empty gradient is a plain number.
        if is_array(value) or (is_array(target) and not is_recorded):
            return self.held([value])
        return (self.stack(value, count),)
