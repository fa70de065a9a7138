"""TensorFlow's form of control flow while it is being written: frames and the arms of switches.

A scope adds the Enter or Switch through which each outer value comes in, and ties to a pivot any
node that would otherwise run when the scope does not.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jflow.formats import protos
from jflow.graph import dtypes
from jflow.graph.dtypes import DType
from jflow.serialization.nodes import Node, Port


class Value(NamedTuple):
    port: Port
    dtype: DType
    scope: Scope


class Writer:
    """The nodes that have been written, and the names that are in use."""

    def __init__(self, names: Iterable[str]) -> None:
        self.nodes: list[Node] = []
        self._names = set(names)
        self._counts: collections.Counter[str] = collections.Counter()

    def unique(self, name: str) -> str:
        found = name
        while found in self._names:
            self._counts[name] += 1
            found = f"{name}_{self._counts[name]}"
        self._names.add(found)
        return found


class Scope:
    """This base class is the top level, where nothing needs doing.

    Attributes:
      values: the outputs of the nodes in this scope.
      captured: for each outer value that is used here, the output that stands for it.
    """

    def __init__(self, writer: Writer, parent: Scope | None = None, name: str = "") -> None:
        self.writer, self.parent, self.name = writer, parent, name
        self.children: list[Scope] = []
        self.values: list[Port] = []
        self.captured: dict[Port, Value] = {}
        if parent is not None:
            parent.children.append(self)

    def lineage(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def frame(self) -> Scope | None:
        return next((scope for scope in self.lineage() if isinstance(scope, Frame)), None)

    def use(self, value: Value) -> Value:
        """Bring a value of any other scope into this one."""
        if self.parent is None or self in value.scope.lineage():
            return value
        value = self.parent.use(value)
        if value.port not in self.captured:
            self.captured[value.port] = self._capture(value)
        return self.captured[value.port]

    def _capture(self, value: Value) -> Value:
        raise NotImplementedError

    def _anchor(self, node: Node) -> None:
        """Make sure that `node` runs exactly when this scope does."""

    def place(self, node: Node, inputs: Sequence[Value], count: int = 1) -> Node:
        """Write a node that has `count` outputs."""
        node.inputs = [self.use(value).port for value in inputs]
        self._anchor(node)
        self.writer.nodes.append(node)
        self.values += [Port(node.name, index) for index in range(count)]
        return node

    def add(
        self, op: str, name: str, inputs: Sequence[Value], result: DType, /, **attrs: Any
    ) -> Value:
        """Write a node that no operation of the graph stands for."""
        node = Node(self.writer.unique(name), op, attrs=attrs, controls=attrs.pop("controls", []))
        return Value(Port(self.place(node, inputs).name), result, self)

    def constant(self, value: Any, dtype: DType, name: str, **options: Any) -> Value:
        array = np.array(value, dtype._numpy)
        return self.add("Const", name, [], dtype, dtype=dtype, value=array, **options)

    def _boundary(self, op: str, value: Value, *others: Value, **attrs: Any) -> Node:
        """Write a node through which a value of the parent enters."""
        assert self.parent is not None
        op = f"Ref{op}" if value.dtype._is_ref_dtype else op
        name = self.writer.unique(f"{self.name}/{op}")
        node = Node(name, op, attrs={"T": value.dtype.base_dtype, **attrs})
        return self.parent.place(node, [value, *others], count=0)

    def _fill_context(self, proto: Any) -> Any:
        proto.values_def.values.extend(map(str, [*self.values, *self.captured]))
        for outer, inner in self.captured.items():
            proto.values_def.external_values[str(outer)] = str(inner.port)
        for child in self.children:
            field = "cond_ctxt" if isinstance(child, Arm) else "while_ctxt"
            proto.nested_contexts.add(**{field: child.context_def()})
        return proto

    def context_def(self) -> Any:
        """Describe the scope as TensorFlow's `gradients` needs it in a meta graph."""
        raise NotImplementedError


class Arm(Scope):
    """What runs when `predicate` equals `side`."""

    def __init__(self, parent: Scope, name: str, predicate: Value, side: int) -> None:
        super().__init__(parent.writer, parent, name)
        self.predicate, self.side = parent.use(predicate), side
        name = f"{name}/switch_{'ft'[side]}"
        self.pivot = self.add("Identity", name, [predicate], dtypes.bool, T=dtypes.bool).port

    def _capture(self, value: Value) -> Value:
        port = Port(self._boundary("Switch", value, self.predicate).name, self.side)
        self.values.append(port)
        return Value(port, value.dtype, self)

    def _anchor(self, node: Node) -> None:
        if not node.inputs:
            node.controls.append(self.pivot.node)

    def context_def(self) -> Any:
        proto = protos.CondContextDef(
            context_name=f"{self.pivot.node}/cond_text",
            pred_name=str(self.predicate.port),
            pivot_name=str(self.pivot),
            branch=self.side,
        )
        self._fill_context(proto)
        proto.values_def.external_values[proto.pred_name] = proto.pred_name
        return proto


def merge(if_false: Arm, if_true: Arm, values: Sequence[Value], node: Node) -> Value:
    """Make `node` the Merge of a value from each arm."""
    parent, dtype = if_true.parent, values[0].dtype.base_dtype
    assert parent is not None
    inputs = [if_false.use(values[0]), if_true.use(values[1])]
    node.op, node.attrs = "Merge", {**node.attrs, "N": 2, "T": dtype}
    node.shapes = node.shapes and (node.shapes[0], ())
    return Value(Port(parent.place(node, inputs, count=2).name), dtype, parent)


class Frame(Scope):
    """A loop. Its condition runs once more than its body, so each has a pivot of its own.

    Attributes:
      test: the names of the nodes that compute the condition.
      is_testing: the nodes now being written are among those.
      in_body: for each variable's Merge, its value as the body sees it.
    """

    def __init__(self, parent: Scope, name: str, controls: list[str], back_prop: bool) -> None:
        super().__init__(parent.writer, parent, name)
        self.frame_name = self.writer.unique(f"{name}/while_context")
        self.condition = Port(self.writer.unique(f"{name}/LoopCond"))
        self.body_pivot = Port(self.writer.unique(f"{name}/pivot"))
        self.test: set[str] = set()
        self.is_testing = False
        self.in_body: dict[Port, Value] = {}
        self._controls, self._back_prop = controls, back_prop
        self._invariants: set[str] = set()
        self._merges: dict[Port, Node] = {}
        self._enters: list[str] = []
        self._exits: list[str] = []

    def _enter(self, value: Value, is_constant: bool) -> Port:
        # Trips never overlap in jflow, and the stacks of a gradient rely on that.
        attrs = {"frame_name": self.frame_name, "parallel_iterations": 1}
        node = self._boundary("Enter", value, is_constant=is_constant, **attrs)
        node.controls += self._controls
        self.values.append(Port(node.name))
        return Port(node.name)

    def _capture(self, value: Value) -> Value:
        port = self._enter(value, is_constant=True)
        self._invariants.add(port.node)
        return Value(port, value.dtype, self)

    def use(self, value: Value) -> Value:
        value = super().use(value)
        return value if self.is_testing else self.in_body.get(value.port, value)

    def _anchor(self, node: Node) -> None:
        varying = [port.node for port in node.inputs if port.node not in self._invariants]
        if self.is_testing:
            self.test.add(node.name)
            node.controls += [] if varying else [next(iter(self._merges)).node]
        elif self.test.issuperset(varying):
            node.controls.append(self.body_pivot.node)

    def _write(self, name: str, op: str, inputs: list[Port], dtype: DType, count: int = 1) -> Port:
        self.writer.nodes.append(Node(name, op, inputs, {"T": dtype}))
        self.values += [Port(name, index) for index in range(count)]
        return Port(name)

    def add_variable(self, name: str, first: Value, exit_name: str, shape: Any) -> Value:
        """Write the Enter, Merge, Switch and Exit of a variable, and give the Merge."""
        dtype = first.dtype.base_dtype
        enter = self._enter(first, is_constant=False)
        self.writer.nodes[-1].op = "Enter"  # What a loop carries is a value, never a reference.
        port = self._write(name, "Merge", [enter], dtype, count=2)
        self._merges[port] = node = self.writer.nodes[-1]
        node.attrs["N"], node.shapes = 2, (shape, ())
        switch = self.writer.unique(f"{self.name}/Switch")
        self._write(switch, "Switch", [port, self.condition], dtype, count=2)
        self._exits.append(str(self._write(exit_name, "Exit", [Port(switch)], dtype)))
        self.writer.nodes[-1].shapes = (shape,)
        if not self._enters:
            self._write(self.body_pivot.node, "Identity", [Port(switch, 1)], dtype)
        self._enters.append(str(enter))
        self.in_body[port] = Value(Port(switch, 1), dtype, self)
        return Value(port, dtype, self)

    def set_next(self, variable: Value, value: Value, controls: Sequence[str] = ()) -> None:
        name, dtype = f"{self.name}/NextIteration", variable.dtype
        following = self.add("NextIteration", name, [value], dtype, T=dtype, controls=[*controls])
        self._merges[variable.port].inputs.append(following.port)

    def context_def(self) -> Any:
        proto = protos.WhileContextDef(
            context_name=self.frame_name,
            parallel_iterations=1,
            back_prop=self._back_prop,
            pivot_name=str(self.condition),
            pivot_for_pred_name=str(next(iter(self._merges))),
            pivot_for_body_name=str(self.body_pivot),
            loop_enter_names=self._enters,
            loop_exit_names=self._exits,
        )
        return self._fill_context(proto)
