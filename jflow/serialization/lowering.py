"""Turning a graph's operations into nodes, with its regions as TensorFlow's Switch/Merge frames."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from jflow.graph import dtypes, regions
from jflow.graph.operation import Operation
from jflow.graph.regions import Branch, Conditional, Loop, Region
from jflow.graph.subgraph import Subgraph
from jflow.graph.tensor import Tensor
from jflow.serialization import frames
from jflow.serialization.frames import Arm, Frame, Scope, Value
from jflow.serialization.nodes import Node, Port

PADDING = "_padded_side"
"""Marks a Merge that only gives a stack something to push when a branch is not taken."""


@dataclasses.dataclass
class _Counter:
    """The variable that counts a loop's trips, and the pushes that each trip must finish."""

    trip: Value
    total: Value
    pushes: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Tree:
    """A choice among branches as a balanced tree of two-way switches, which keeps it shallow.

    Attributes:
      leaves: the scope of each branch.
      fork: unless there is one branch, the first pair of arms, and the tree in each.
    """

    leaves: list[Scope]
    fork: tuple[tuple[Arm, Arm], _Tree, _Tree] | None = None


def _compare(scope: Scope, name: str, op_type: str, index: Value, number: int) -> Value:
    dtype = index.dtype.base_dtype
    inputs = [index, scope.constant(number, dtype, f"{name}/branch")]
    return scope.add(op_type, f"{name}/{op_type}", inputs, dtypes.bool, T=dtype)


def _last_if_negative(scope: Scope, name: str, index: Value, count: int) -> Value:
    dtype = index.dtype.base_dtype
    last = scope.constant(count - 1, dtype, f"{name}/last")
    inputs = [_compare(scope, name, "Less", index, 0), last, index]
    return scope.add("Select", f"{name}/Select", inputs, dtype, T=dtype)


class Lowering:
    """The nodes for `ops`. Each operation keeps its name.

    A loop's history becomes a stack, as in TensorFlow's own gradients. TensorFlow has no form for
    the gradient of a history, so a graph that holds one keeps jflow's ops for its histories.
    """

    def __init__(self, ops: Sequence[Operation]) -> None:
        self._writer = frames.Writer(ops[0].graph._ops if ops else ())
        self.top = Scope(self._writer)
        self.nodes = self._writer.nodes
        self._ops = set(ops)
        self._frames: dict[Loop, Frame] = {}
        self._tests: dict[Loop, Any] = {}
        self._trees: dict[Conditional, _Tree] = {}
        self._trees_by_selector: dict[tuple[Scope, Tensor], _Tree] = {}
        self._pairs: dict[Arm, tuple[Arm, Arm]] = {}
        self._counters: dict[Loop, _Counter] = {}
        self._exits: set[Operation] = set()
        rules = {
            "CondResult": self._merge,
            "LoopVariable": lambda op: self._frame(op._owner),
            "LoopResult": self._exit,
            "LoopTrips": self._trips,
            "LoopHistory": self._own_history,
        }
        if not any(op.type == "HistoryWrite" for op in ops):
            rules["LoopHistory"] = lambda op: None
            rules |= {"HistoryRead": self._pop, "HistoryConcat": self._concat}
        for op in ops:
            if op._region is None and op.type not in rules:
                self.nodes.append(Node.of(op))
            else:
                with self._testing(op):
                    rules.get(op.type, self._plain)(op)
        for loop, frame in list(self._frames.items()):
            self._close(loop, frame)

    # Scopes

    def _scope(self, region: Region | None) -> Scope:
        if isinstance(region, Loop):
            return self._frame(region)
        if not isinstance(region, Branch):
            return self.top if region is None else self._scope(region.parent)
        return self._tree(region.conditional).leaves[region.index]

    def _tree(self, conditional: Conditional) -> _Tree:
        """A gradient shares the arms of its forward conditional, even if its selector is a copy."""
        if conditional not in self._trees:
            self._trees[conditional] = self._shared_tree(conditional)
        return self._trees[conditional]

    def _shared_tree(self, conditional: Conditional) -> _Tree:
        scope, selector = self._scope(conditional.parent), self._value(conditional.selector)
        forward = conditional.branches[0].origin.conditional
        if forward is not conditional and self._scope(forward.parent) is scope:
            return self._tree(forward)
        key, name = (scope, conditional.selector), conditional.name
        if key not in self._trees_by_selector:
            dtype, count = selector.dtype.base_dtype, len(conditional.branches)
            if conditional.selector._shape:
                selector = scope.add("Squeeze", f"{name}/Squeeze", [selector], dtype, T=dtype)
            if not dtype.is_bool and count > 1:
                selector = _last_if_negative(scope, name, selector, count)
            self._trees_by_selector[key] = self._split(scope, name, selector, range(count))
        return self._trees_by_selector[key]

    def _split(self, scope: Scope, name: str, selector: Value, branches: range) -> _Tree:
        if len(branches) == 1:
            return _Tree([scope])
        half, test = len(branches) // 2, selector
        if not selector.dtype.is_bool:
            test = _compare(scope, name, "GreaterEqual", selector, branches[half])
        arms = Arm(scope, name, test, 0), Arm(scope, name, test, 1)
        self._pairs.update(dict.fromkeys(arms, arms))
        lower = self._split(arms[0], name, selector, branches[:half])
        upper = self._split(arms[1], name, selector, branches[half:])
        return _Tree(lower.leaves + upper.leaves, (arms, lower, upper))

    def _variables(self, loop: Loop) -> list[Operation]:
        return [op for op in loop.variables if op in self._ops] or loop.variables[:1]

    def _frame(self, loop: Loop) -> Frame:
        if loop in self._frames:
            return self._frames[loop]
        parent = self._scope(loop.parent)
        controls = self._controls(loop.control_inputs, parent)
        self._frames[loop] = frame = Frame(parent, loop.name, controls, loop.back_prop)
        if hasattr(loop, "predicate"):
            outer = {t for op in loop.variables for t in op.outputs}
            outer.update(regions.captured(loop, [loop.predicate]))
            self._tests[loop] = Subgraph([loop.predicate], outer, loop).ops
        for op in self._variables(loop):
            results = [user for user in op.outputs[0]._consumers if user.type == "LoopResult"]
            self._exits.update(results[:1])
            name = results[0].name if results else self._writer.unique(f"{loop.name}/Exit")
            frame.add_variable(op.name, self._value(op.inputs[0]), name, op.outputs[0]._shape)
        return frame

    @contextlib.contextmanager
    def _testing(self, op: Operation) -> Iterator[None]:
        """Tell each loop around `op` whether the op is part of its condition."""
        loops = [region for region in regions.lineage(op._region) if isinstance(region, Loop)]
        for loop in reversed(loops):
            self._frame(loop).is_testing = self._is_tested(op, loop)
        yield
        for loop in loops:
            self._frames[loop].is_testing = False

    def _is_tested(self, op: Operation, loop: Loop) -> bool:
        """A nested loop or conditional is part of the condition as a whole, or not at all."""
        tested = self._tests.get(loop, ())
        inner = [r for r in regions.lineage(op._region) if r.parent is loop]
        owner = getattr(inner[0], "conditional", inner[0]) if inner else op._owner
        if owner is not None:
            return any(other._owner is owner for other in tested)
        if op.type == "Const":
            return any(user in tested for user in op.outputs[0]._consumers) or (
                op is getattr(loop, "predicate", op.outputs[0]).op
            )
        return op in tested

    def _close(self, loop: Loop, frame: Frame) -> None:
        with self._testing(loop.variables[0]):
            frame.is_testing = True
            # A loop whose building failed has no condition, and nothing can fetch its results.
            if hasattr(loop, "predicate"):
                predicate = self._value(loop.predicate)
            else:
                predicate = frame.constant(False, dtypes.bool, f"{loop.name}/unfinished")
            frame.place(Node(frame.condition.node, "LoopCond"), [predicate])
            frame.is_testing = False
            for op in self._variables(loop):
                variable = self._value(op.outputs[0])
                frame.set_next(variable, self._value(op.inputs[1]) if op.inputs[1:] else variable)
            if counter := self._counters.get(loop):
                one = frame.constant(1, dtypes.int32, f"{loop.name}/count/y")
                inputs = [counter.trip, one]
                count = frame.add("Add", f"{loop.name}/count", inputs, one.dtype, T=one.dtype)
                frame.set_next(counter.trip, count, counter.pushes)

    # Values

    def _value(self, tensor: Tensor) -> Value:
        return Value(Port.of(tensor), tensor.dtype, self._scope(tensor.op._region))

    def _controls(self, ops: Sequence[Operation], scope: Scope) -> list[str]:
        """Name what to wait for in `scope`. Only a value can enter a frame, so a token does."""
        names = []
        for op in ops:
            home = self._scope(op._region)
            if home.frame() is scope.frame():
                names.append(op.name)
            else:
                token = home.constant(True, dtypes.bool, f"{op.name}/done", controls=[op.name])
                names.append(scope.use(token).port.node)
        return names

    def _place(self, op: Operation, op_type: str, inputs: list[Value], attrs: Any) -> None:
        scope, node = self._scope(op._region), Node.of(op)
        node.op, node.attrs = op_type, attrs
        node.controls = self._controls(op.control_inputs, scope)
        node.shapes += ((None,),) * (op_type == "TensorArrayConcatV3")
        scope.place(node, inputs, len(op.outputs))

    def _plain(self, op: Operation) -> None:
        self._place(op, op.type, list(map(self._value, op.inputs)), op._attrs)

    def _identity(self, op: Operation, value: Value) -> None:
        self._place(op, "Identity", [value], {"T": value.dtype.base_dtype})

    def _merge(self, op: Operation) -> None:
        whole, values = self._tree(op._owner), list(map(self._value, op.inputs))

        def merged(tree: _Tree, values: list[Value]) -> Value:
            if tree.fork is None:
                return values[0]
            arms, lower, upper = tree.fork
            half = len(lower.leaves)
            sides = [merged(lower, values[:half]), merged(upper, values[half:])]
            node = Node.of(op) if tree is whole else Node(self._writer.unique(op.name), "Merge")
            return frames.merge(*arms, sides, node)

        result = merged(whole, values)
        if whole.fork is None:
            self._identity(op, result)

    def _exit(self, op: Operation) -> None:
        self._frame(op._owner)
        if op not in self._exits:
            first = next(user for user in op.inputs[0]._consumers if user in self._exits)
            self._identity(op, self._value(first.outputs[0]))

    # What a loop records for its gradient

    def _variable(self, loop: Loop, first: Value, name: str) -> tuple[Value, Value]:
        """Add a scalar variable, and give its value inside and after the loop."""
        names = [self._writer.unique(f"{loop.name}/{name}/{end}") for end in ("Merge", "Exit")]
        inside = self._frame(loop).add_variable(names[0], first, names[1], ())
        return inside, Value(Port(names[1]), first.dtype, self._scope(loop.parent))

    def _counter(self, loop: Loop) -> _Counter:
        if loop not in self._counters:
            zero = self._scope(loop.parent).constant(0, dtypes.int32, f"{loop.name}/zero")
            self._counters[loop] = _Counter(*self._variable(loop, zero, "trip"))
        return self._counters[loop]

    def _trips(self, op: Operation) -> None:
        self._identity(op, self._counter(op._owner).total)

    def _own_history(self, op: Operation) -> None:
        node, frame = Node.of(op), self._frame(op._owner)
        self._writer.nodes.append(node)
        node.inputs = [frame.use(self._value(op.inputs[0])).port]

    def _recorded(self, history: Tensor) -> Tensor:
        """Find the tensor in a history. That of a nested loop is read from its outer loop's."""
        op = history.op
        if op.type == "HistoryRead":
            op = self._recorded(op.inputs[0]).op
        return op.inputs[0]

    def _pop(self, op: Operation) -> None:
        tensor = self._recorded(op.inputs[0])
        if tensor.op.type == "LoopHistory":
            return  # One stack serves every run of a nested loop.
        loop, dtype = regions.enclosing_loop(tensor.op._region), tensor.dtype.base_dtype
        assert isinstance(loop, Loop)
        size = self.top.constant(-1, dtypes.int32, f"{op.name}/max_size")
        stack = self.top.add(
            "StackV2", f"{op.name}/f_acc", [size], dtypes.resource, elem_type=dtype
        )
        frame, inputs = self._frame(loop), [stack, self._on_every_trip(tensor, op.name)]
        push = frame.add("StackPushV2", f"{op.name}/push", inputs, dtype, T=dtype)
        self._counter(loop).pushes.append(push.port.node)
        self._place(op, "StackPopV2", [stack], {"elem_type": dtype})

    def _on_every_trip(self, tensor: Tensor, name: str) -> Value:
        """Give a tensor of a branch an empty value on the trips that take another branch."""
        value = self._value(tensor)
        while isinstance(arm := value.scope, Arm):
            pair = self._pairs[arm]
            empty = pair[1 - arm.side].constant([], value.dtype.base_dtype, f"{name}/empty")
            node = Node(self._writer.unique(f"{name}/padded"), "Merge", attrs={PADDING: arm.side})
            value = frames.merge(*pair, [empty, value] if arm.side else [value, empty], node)
        return value

    def _concat(self, op: Operation) -> None:
        history, dtype, shape = op.inputs[0].op, op._attrs["dtype"], op._attrs["shape"]
        loop, number = history._owner, dtypes.float32
        parent, frame = self._scope(loop.parent), self._frame(loop)
        size = parent.constant(0, dtypes.int32, f"{history.name}/size")
        attrs = {"dtype": dtype, "dynamic_size": True}
        array = parent.add("TensorArrayV3", history.name, [size], dtypes.resource, **attrs)
        flow, last = self._variable(loop, Value(Port(array.port.node, 1), number, parent), "flow")
        inputs = [array, self._counter(loop).trip, self._value(history.inputs[0]), flow]
        write = frame.add("TensorArrayWriteV3", f"{history.name}/write", inputs, number, T=dtype)
        frame.set_next(flow, write)
        attrs = {"dtype": dtype, "element_shape_except0": shape and shape[1:]}
        self._place(op, "TensorArrayConcatV3", [array, last], attrs)
