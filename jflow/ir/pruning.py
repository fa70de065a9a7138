"""`Pruned`: the part of a graph that a run needs, and what lowering must know of it as a whole."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from jflow.graph import errors, registry, shape_rules
from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.graph.regions import Branch, Region, lineage
from jflow.graph.registry import OpDefinition
from jflow.graph.subgraph import Item, Subgraph
from jflow.graph.subgraph import Node as GraphNode
from jflow.graph.tensor import Tensor
from jflow.ir.evaluator import blamed
from jflow.ir.values import Variable

_CARRIERS = ("CondResult", "LoopVariable", "LoopResult")
_FLOW_NAMES = ("flow", "flow_in", "flow_out", "handle", "grad_handle", "history")


class Variables(Protocol):
    """The store in which lowering finds the variables that a graph names."""

    def cell(self, variable: Operation) -> Variable: ...

    def counter(self, op: Operation, first_value: Callable[[Operation], Array]) -> Variable: ...


class Pruned(Subgraph):
    """A subgraph with its variables found in a store.

    Attributes:
      fed: for each tensor whose value is given, the feed that gives it.
      refs: for each op that takes `Ref`s, their places and whether each is written.
      writes: the variables that each op, loop or conditional changes, if there are any.
      flows: the tensors that carry a TensorArray or a loop's history, or are the handle of one.
      blocking: the nodes that may wait, if the run also writes and has an op that ends a wait.
      may_die: whether a control input can be behind a Switch, or in a branch that is not taken.
    """

    def __init__(
        self,
        store: Variables,
        feeds: Sequence[Tensor],
        results: Sequence[Item],
        root: Region | None,
        done: Collection[Item],
    ) -> None:
        self.fed = _with_aliases(feeds)
        # As in TensorFlow, to wait for an op whose outputs are all fed is to wait for nothing.
        replaced = [t.op for t in self.fed if all(output in self.fed for output in t.op.outputs)]
        super().__init__(results, {*self.fed, *replaced, *done}, root)
        self.store = store
        self.refs: dict[Operation, dict[int, bool]] = {}
        self.writes: dict[GraphNode, dict[Variable, None]] = collections.defaultdict(dict)
        types = {op.type for op in self.ops if op._owner is None}
        if not registry.OPS.keys() >= types:
            raise self._lack_of_kernels()
        for op in self.ops:
            for tensor in op.inputs:
                if tensor._variable is not None and op._owner is None:
                    self._note_refs(op)
                    break
        with_flows = {name for name in types if registry.OPS[name].flows}
        self.flows = _flows([op for op in self.ops if op.type in with_flows] if with_flows else [])
        self.blocking: set[GraphNode] = set()
        if self.writes and any(registry.OPS[name].ends_waits for name in types):
            blocking = {name for name in types if registry.OPS[name].may_wait}
            self.blocking.update(*(_with_owners(op) for op in self.ops if op.type in blocking))
        self.may_die = (
            any(registry.OPS[name].gives_dead for name in types) or self._awaits_a_branch()
        )

    def is_variable(self, tensor: Tensor) -> bool:
        return tensor._variable is not None and tensor not in self.fed

    def variable(self, tensor: Tensor) -> Variable:
        return self.store.cell(tensor._variable)  # type: ignore[arg-type]

    @property
    def depth(self) -> int:
        """How deeply its loops and branches are nested."""
        return max((sum(1 for _ in lineage(region)) for region in self.nodes), default=0)

    def _note_refs(self, op: Operation) -> None:
        for place, is_written in ref_places(op, registry.OPS[op.type]).items():
            tensor = op.inputs[place]
            if tensor in self.fed:
                problem = f"cannot change '{tensor.name}', which is fed in this run."
                raise blamed(errors.invalid(problem), op)
            self.refs.setdefault(op, {})[place] = is_written
            if is_written:
                for node in _with_owners(op):
                    self.writes[node][self.variable(tensor)] = None

    def _lack_of_kernels(self) -> Exception:
        """Name at once every op type that the run needs and jflow lacks."""
        lacking = [op for op in self.ops if op._owner is None and op.type not in registry.OPS]
        lacking.sort(key=lambda op: op._id)
        types = ", ".join(dict.fromkeys(op.type for op in lacking))
        problem = f"cannot run: jflow has no kernel for {types}.\nFeed their outputs to skip them."
        return blamed(errors.NotFoundError(None, None, problem), lacking[0])

    def _awaits_a_branch(self) -> bool:
        return any(
            isinstance(item, Operation)
            for region, items in self.escapes.items()
            if isinstance(region, Branch) and region.conditional.leaks
            for item in items
        )


def _with_owners(op: Operation) -> list[GraphNode]:
    """List an op, and the loops and conditionals around it."""
    return [op, *(r.conditional if isinstance(r, Branch) else r for r in lineage(op._region))]  # type: ignore[list-item]


def ref_places(op: Operation, definition: OpDefinition) -> dict[int, bool]:
    """Find the inputs that a kernel gets as `Ref`s, and say of each whether it is written."""
    declared = op._signature.inputs
    if is_alias(definition) or not (
        definition.writes or definition.refs or any(argument.is_ref for argument in declared)
    ):
        return {}
    found = {}
    for argument, span in zip(declared, op._arguments(range(len(op.inputs)))):
        if argument.is_ref or argument.name in (*definition.writes, *definition.refs):
            for place in span if argument.is_list else [span]:
                if op.inputs[place]._variable is not None:
                    found[place] = argument.name not in definition.refs
    return found


def is_alias(definition: OpDefinition) -> bool:
    """Say whether an op gives its one input as it is, and checks nothing."""
    return definition.forwards and definition.shape is shape_rules.unchanged


def _with_aliases(feeds: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """Map each fed tensor to itself, and the reads of a fed variable to that variable."""
    fed = {tensor: tensor for tensor in feeds}
    for tensor in feeds:
        if tensor._variable is not None:
            for op in tensor._consumers:
                if is_alias(registry.traits(op)) and op.outputs[0]._variable is not None:
                    fed.setdefault(op.outputs[0], tensor)
    return fed


def _flows(ops: Sequence[Operation]) -> set[Tensor]:
    pending: list[Tensor] = []
    for op in ops:
        declared = op._signature
        named = (*zip(declared.inputs, op.inputs), *zip(declared.outputs, op.outputs))
        pending += [tensor for argument, tensor in named if argument.name in _FLOW_NAMES]
    found: set[Tensor] = set()
    while pending:
        tensor = pending.pop()
        if tensor not in found and tensor.op.type != "Const":
            found.add(tensor)
            for op in (tensor.op, *tensor._consumers):
                if op.type in _CARRIERS or registry.traits(op).passes_flows:
                    pending += [t for t in (*op.inputs, *op.outputs) if t.dtype is tensor.dtype]
    return found
