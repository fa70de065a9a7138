"""Building operations from nodes, with TensorFlow's frames as regions so that they compile."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from jflow.graph import raw, regions, shapes
from jflow.graph.conversion import constant
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.regions import Conditional, Loop, Region
from jflow.graph.tensor import Tensor
from jflow.ops.control import loops
from jflow.ops.control.conditionals import conditional_result, new_conditional
from jflow.ops.control.gradients import GradientBranch, GradientLoop
from jflow.serialization import foreign, structure
from jflow.serialization.lowering import PADDING
from jflow.serialization.nodes import Node, Port
from jflow.serialization.structure import Context, FramePath, Side, Structure

_PASSING = ("Enter", "LoopCond", "NextIteration", "Switch")
_AS_IS = contextlib.nullcontext()

Inliner = Callable[[Node, list[Tensor], str], tuple[list[Tensor], list[Operation]]]
"""Builds a call under a name, and gives its results and the ops that it must wait for."""


class Raising:
    """Adds `nodes` to the default graph, in its current region.

    Switch, Enter and stack nodes become no operation: they stand for the tensor that they pass on.

    Attributes:
      outputs: for each node, or name that is bound from outside, its tensors.
      ops: for each node that became an operation, that operation.
    """

    def __init__(
        self,
        nodes: Mapping[str, Node],
        bound: Mapping[str, Tensor | Operation],
        prefix: str,
        inliners: Mapping[str, Inliner],
    ) -> None:
        self._graph = get_default_graph()
        self._base, self._ambient = self._graph._scopes.region, self._graph._scopes.control_inputs
        self.outputs: dict[str, Sequence[Any]] = {name: [item] for name, item in bound.items()}
        self.ops = {name: self._graph._as_op(item) for name, item in bound.items()}
        self._inliners, self._prefix = inliners, prefix
        self._waits: dict[str, list[Operation]] = {}
        self._loops: dict[FramePath, Loop] = {}
        self._open: dict[tuple[Region | None, Port], Conditional] = {}
        self._used: set[Conditional] = set()
        self._first: dict[tuple[Context, Port], Conditional] = {}
        self._indexed = {p.node for node in nodes.values() for p in node.inputs if p.output}
        for node in nodes.values():
            for name in node.sources:
                if name not in nodes and name not in bound:
                    raise node.refusal(f"its input '{name}' is not in the graph.")
        foreign.declare(nodes)
        self._structure = Structure(nodes)
        self._names = self._reserve(nodes)
        rules = {
            structure.OPENING: self._open_loop,
            structure.CLOSING: self._close_loop,
            **dict.fromkeys(_PASSING, self._pass_on),
            "Switch": self._switch,
            "Merge": self._merge,
            "Exit": self._exit,
            "LoopHistory": self._exit,
        }
        with self._graph._scopes.changed(name=prefix.rstrip("/")):
            for node in self._structure.order:
                if node.name in self._structure.stack_nodes or node.name in self._structure.pushed:
                    self._stack(node)
                else:
                    rules.get(node.op, self._plain)(node)

    def _reserve(self, nodes: Iterable[str]) -> dict[str, str]:
        """Give each node its name in the graph, with a number if an op has it already."""
        graph, names = self._graph, {name: self._prefix + name for name in nodes}
        for full in names.values():
            graph._name_counts.setdefault(full.lower(), 1)
        with graph._scopes.changed(name=""):
            return {k: graph.unique_name(n) if n in graph._ops else n for k, n in names.items()}

    # Edges

    def tensor(self, port: Port, user: Node) -> Any:
        if port.output >= len(self.outputs[port.node]):
            count = len(self.outputs[port.node])
            raise user.refusal(f"its input '{port}' does not exist: that node has {count} outputs.")
        return self.outputs[port.node][port.output]

    def _inputs(self, node: Node) -> list[Any]:
        inputs = [self.tensor(port, node) for port in node.inputs]
        if self._open:
            self._note_use(tensor.op for tensor in inputs if tensor is not None)
        return inputs

    def _controls(self, node: Node) -> list[Operation]:
        """List the ops that a node waits for, itself or through the inputs that pass on to it."""
        if not (self._waits or node.controls):
            return []
        found = [op for name in node.sources for op in self._waits.get(name, ())]
        for name in node.controls:
            if name in self.ops:
                is_idle = node.op in ("Const", "Enter") and self._is_pivot(name)
                found += [] if is_idle else [self.ops[name]]
            elif self._structure.nodes[name].op in ("Enter", "Switch"):
                found += [tensor.op for tensor in self.outputs[name][:1] if tensor is not None]
        self._note_use(found)
        return list(dict.fromkeys(found))

    def _is_pivot(self, name: str) -> bool:
        """Say whether to wait for a node is only to be in its loop or arm, as a region says."""
        nodes = self._structure.nodes
        if name not in nodes or self.ops[name].control_inputs:
            return False
        source = nodes.get(nodes[name].inputs[0].node) if nodes[name].op == "Identity" else None
        if source is not None and source.op == "Switch":
            predicate = self._structure.predicate(source)
            is_own_test = source.inputs[0] == source.inputs[1]
            return predicate is None or (is_own_test and source.name not in self.ops)
        return self._structure.is_loop_variable(nodes[name])

    def _note_use(self, ops: Iterable[Operation]) -> None:
        self._used.update(op._owner for op in ops if op.type == "CondResult")

    # Regions

    def _region(self, context: Context) -> Region | None:
        if not context:
            return self._base
        if isinstance(side := context[-1], Side):
            return self._conditional(context[:-1], side.predicate).branches[side.taken]
        return self._loops[side]

    def _conditional(self, context: Context, predicate: Port) -> Conditional:
        """Find the conditional that nodes on `predicate` join.

        One whose result has been used is closed, or it might come to need itself. Later nodes,
        such as those of its gradient, get another that is taken together with it.
        """
        parent = self._region(context)
        found = self._open.get((parent, predicate))
        if found is None or found in self._used:
            selector = self.outputs[predicate.node][predicate.output]
            name = self._prefix + predicate.node.rpartition("/")[0]
            with self._within(parent):
                found = self._open[parent, predicate] = new_conditional(name or "cond", selector, 2)
            first = self._first.setdefault((context, predicate), found)
            if first is not found:
                found.branches = [GradientBranch(found, branch) for branch in first.branches]
        return found

    @contextlib.contextmanager
    def _within(self, region: Region | None, controls: Iterable[Operation] = ()) -> Iterator[None]:
        reachable = [op for op in controls if _is_visible(op, region)]
        ambient = self._ambient if region is self._base else ()
        with self._graph._scopes.changed(region=region, control_inputs=(*ambient, *reachable)):
            yield

    def _settled(self, port: Port, user: Node, region: Region | None) -> Tensor:
        """Give an input for an op that cannot wait for anything itself, such as a result."""
        tensor = self.tensor(port, user)
        self._note_use([tensor.op])
        if not self._waits.get(port.node):
            return tensor
        with self._within(region, self._waits[port.node]):
            return raw.Identity(tensor)

    def _record(self, node: Node, op: Operation) -> None:
        self.ops[node.name], self.outputs[node.name] = op, op.outputs
        for tensor, shape in zip(op.outputs, node.shapes):
            if tensor._shape != shape and shapes.compatible(tensor._shape, shape):
                tensor._shape = shapes.merge(tensor._shape, shape)

    # Nodes

    def _plain(self, node: Node) -> None:
        inputs, controls = self._inputs(node), self._controls(node)
        if None in inputs:
            raise node.refusal("it uses a stack other than to push and pop for a gradient.")
        op_type, attrs, name = node.op, dict(node.attrs), self._names[node.name]
        if foreign.is_unknown(op_type):
            attrs[foreign.INPUT_TYPES] = tuple(tensor.dtype.base_dtype for tensor in inputs)
        else:
            _check_dtypes(node, inputs)
        if "_class" in attrs and (groups := self._colocation(attrs.pop("_class"))):
            attrs["_class"] = groups
        if op_type == "Switch" and inputs[0].dtype._is_ref_dtype:
            op_type = "RefSwitch"
        if op_type == "Vjp":
            attrs["forward"] = self._names.get(attrs["forward"], attrs["forward"])
        if op_type == "TensorArraySizeV3" and _has_fixed_size(inputs[0].op):
            # The size is then known before the loop that fills the array, and can be folded.
            op_type, inputs = "Identity", list(inputs[0].op.inputs)
            attrs = {"T": inputs[0].dtype.base_dtype}
        region = self._region(self._structure.contexts[node.name])
        place = self._within(region, controls) if controls or region is not self._base else _AS_IS
        with place, self._graph.device(node.device) if node.device else _AS_IS:
            if op_type in self._inliners:
                return self._call(node, inputs, name)
            try:
                op = self._graph._add_op(op_type, inputs, attrs, name)
            except (TypeError, IndexError, ArithmeticError) as error:
                # A shape rule counts on the checks of the op's builder, which a file has not met.
                raise node.refusal(f"its inputs or attributes do not suit it ({error}).") from error
            self._record(node, op)

    def _colocation(self, groups: Iterable[Any]) -> tuple[str, ...]:
        """Rename colocation groups, without those of nodes that become no operation."""
        names = (str(group).removeprefix("loc:@") for group in groups)
        kept = (n for n in names if n in self._names and n not in self._structure.stack_nodes)
        nodes = self._structure.nodes
        return tuple(f"loc:@{self._names[n]}" for n in kept if nodes[n].op not in _PASSING)

    def _call(self, node: Node, inputs: list[Tensor], name: str) -> None:
        results, effects = self._inliners[node.op](node, inputs, name)
        attrs = {"T": tuple(tensor.dtype.base_dtype for tensor in results)} if results else {}
        with self._graph.control_dependencies(effects):
            op = self._graph._add_op("IdentityN" if results else "NoOp", results, attrs, name)
        self._record(node, op)
        # The runtime tells which variable a handle is from the op that made it.
        self.outputs[node.name] = [
            given if given.dtype.name == "resource" else own
            for given, own in zip(results, op.outputs)
        ]

    def _pass_on(self, node: Node) -> None:
        self.outputs[node.name] = self._inputs(node)[:1] * (1 + (node.op == "Switch"))
        self._waits[node.name] = self._controls(node)

    def _stack(self, node: Node) -> None:
        """A pop is the pushed tensor, which a gradient loop reads from that tensor's history."""
        if node.name in self._structure.pushed:
            self.outputs[node.name] = self.outputs[self._structure.pushed[node.name]]
            return
        tensor = self.tensor(node.inputs[1], node) if node.op.startswith("StackPush") else None
        region = self._region(self._structure.contexts[node.name])
        # What a gradient loop pushes may itself have been popped.
        if tensor is not None and not _is_visible(tensor.op, region):
            with self._within(region):
                tensor = self._graph._reach(tensor, node.name)
        self.outputs[node.name] = [tensor]

    def _switch(self, node: Node) -> None:
        predicate = self._structure.predicate(node)
        if predicate in self._structure.stray:
            return self._plain(node)
        self._pass_on(node)
        if predicate is None:
            self._waits[node.name] = []
        elif predicate != node.inputs[1]:
            self._waits[node.name] += self.ops[node.inputs[1].node].control_inputs

    def _merge(self, node: Node) -> None:
        if self._structure.is_loop_variable(node):
            return self._loop_variable(node)
        sides = self._structure.sides(node)
        if sides is None:
            return self._plain(node)
        if PADDING in node.attrs:
            self.outputs[node.name] = [self.tensor(node.inputs[node.attrs[PADDING]], node)]
            return
        _check_dtypes(node, self._inputs(node))
        conditional = self._conditional(self._structure.contexts[node.name], sides[0].predicate)
        places = [0, 1] if sides[1].taken else [1, 0]
        values = [
            self._settled(node.inputs[place], node, branch)
            for place, branch in zip(places, conditional.branches)
        ]
        self._record(node, conditional_result(conditional, values, self._scope(node)).op)
        if node.name in self._indexed:
            with self._within(conditional.parent):
                index = conditional_result(conditional, [constant(place) for place in places])
            self.outputs[node.name] = [*self.outputs[node.name], index]

    def _scope(self, node: Node) -> str:
        return self._names[node.name] + "/"

    # Loops

    def _open_loop(self, node: Node) -> None:
        frame = self._structure.frames[node.name]
        parent = self._region(self._structure.contexts[node.name])
        name = self._prefix + frame[-1].removesuffix("/while_context").rstrip("/")
        with self._within(parent):
            if frame in self._structure.forward:
                loop: Loop = GradientLoop(name, parent, self._loops[self._structure.forward[frame]])
            else:
                loop = Loop(name, parent)
        waits = [op for enter in node.controls for op in self._waits.pop(enter)]
        with self._within(parent, dict.fromkeys(waits)):
            loop.control_inputs = self._graph._scopes.control_inputs
        self._loops[frame] = loop

    def _halves(self, node: Node) -> list[Port]:
        """Give the first and the next value of a loop variable."""
        nodes = self._structure.nodes
        halves = {nodes[port.node].op: port for port in node.inputs if port.node in nodes}
        if len(node.inputs) != 2 or "Enter" not in halves:
            raise node.refusal("a loop's Merge takes one Enter and one NextIteration.")
        return [halves["Enter"], halves["NextIteration"]]

    def _loop_variable(self, node: Node) -> None:
        loop = self._loops[self._structure.frames[node.name]]
        first = self.tensor(self._halves(node)[0], node)
        self._record(node, loops.add_variable(loop, first, None, self._scope(node)).op)

    def _close_loop(self, node: Node) -> None:
        frame = self._structure.frames[node.name]
        loop, members = self._loops[frame], self._structure.members[frame]
        for member in filter(self._structure.is_loop_variable, members):
            value = self._settled(self._halves(member)[1], member, loop)
            loops.set_next(self.outputs[member.name][0], value)
        conditions = [member for member in members if member.op == "LoopCond"]
        if len(conditions) != 1:
            raise members[0].refusal(f"its loop has {len(conditions)} LoopCond nodes, not one.")
        # A gradient loop has a condition already, from which its trips can be counted in advance.
        if not isinstance(loop, GradientLoop):
            with self._within(loop):
                predicate = self._settled(Port(conditions[0].name), conditions[0], loop)
                loop.predicate = self._graph._reach(predicate, loop.name)

    def _exit(self, node: Node) -> None:
        (inside,) = self._inputs(node)
        loop = self._loops[self._structure.frames[node.inputs[0].node]]
        # An optimizer's gating puts an Identity between a gradient's Switch and its Exit.
        while node.op == "Exit" and inside.op.type == "Identity":
            inside = inside.op.inputs[0]
        if node.op == "Exit" and inside.op not in loop.variables:
            raise node.refusal("its input is not the Switch of a loop variable.")
        op_type = "LoopResult" if node.op == "Exit" else node.op
        self._record(node, loops.output(loop, op_type, inside, self._scope(node)).op)


def _is_visible(op: Operation, region: Region | None) -> bool:
    return regions.encloses(regions.enclosing_loop(op._region), region)


def _has_fixed_size(op: Operation) -> bool:
    return op.type == "TensorArrayV3" and not op._attrs["dynamic_size"]


def _check_dtypes(node: Node, inputs: Sequence[Tensor]) -> None:
    for index, (tensor, wanted) in enumerate(zip(inputs, node.input_dtypes())):
        if wanted is not tensor.dtype and wanted is not tensor.dtype.base_dtype:
            problem = (
                f"input {index} must be {wanted.name}, but '{tensor.name}' is {tensor.dtype.name}."
            )
            advice = " Only a variable can be assigned: freeze a graph that is built for inference."
            raise node.refusal(problem + advice * wanted._is_ref_dtype)
