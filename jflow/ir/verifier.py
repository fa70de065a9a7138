"""Checking that a block is well formed, which finds a pass's mistake where it is made."""

from __future__ import annotations

import collections
from collections.abc import Iterable

from jflow.graph import registry
from jflow.graph.context import DEAD
from jflow.ir import primitives, printer
from jflow.ir.blocks import Block, Node
from jflow.ir.values import Kind, State, Value, Variable


class MalformedBlock(AssertionError):
    pass


def verify(block: Block) -> None:
    """Raise `MalformedBlock` unless the order of a block follows from its data flow, and types fit.

    A part of a plan may wait for values, and take states, that an earlier part has made.
    """
    try:
        _verify(block, set(), set())
    except MalformedBlock as error:
        raise MalformedBlock(f"{error}\n{printer.show(block)}") from None


def _require(condition: object, node: Node | None, problem: str) -> None:
    if not condition:
        subject = "The block" if node is None else f"{node.op.type}, of '{node.op.source.name}',"
        raise MalformedBlock(f"{subject} {problem}")


def _verify(block: Block, outer: set[Value], defined: set[Value]) -> None:
    visible = {*outer, *block.parameters}
    _require(defined.isdisjoint(block.parameters), None, "has a parameter that is defined twice.")
    defined.update(block.parameters)
    order = _Order()
    for node in block.nodes:
        _require(_are_visible(node.inputs, visible), node, "uses a value that is not yet defined.")
        early = (v for v in node.after if v in block.producers and v not in visible)
        _require(not any(early), node, "waits for a value that comes later.")
        _require(defined.isdisjoint(node.outputs), node, "defines a value a second time.")
        _require(all(v.constant is None for v in node.outputs), node, "defines a constant.")
        for inner in node.blocks:
            _verify(inner, visible.intersection(node.captures), defined)
        _require(_are_visible(node.captures, visible), node, "captures an undefined value.")
        _check_control(node) if node.blocks else _check_types(node)
        order.add(node)
        visible.update(node.outputs)
        defined.update(node.outputs)
    _require(_are_visible(block.results, visible), None, "returns a value that is not defined.")


def _are_visible(values: Iterable[Value], visible: set[Value]) -> bool:
    return all(value.constant is not None or value in visible for value in values)


def _check_types(node: Node) -> None:
    op = node.op
    _require(len(node.inputs) >= op.arity, node, "has too few inputs.")
    has_outputs = node.outputs and len(node.outputs) - len(op.dtypes) in (0, 1)
    _require(has_outputs, node, "has the wrong number of outputs.")
    for value, dtype in zip(node.outputs, op.dtypes):
        _require(dtype is None or dtype == value.dtype, node, "has an output of the wrong dtype.")
    if op.type in registry.OPS and not op.refs:
        given = zip(node.inputs, op.tensors)
        plain = ((value, tensor) for value, tensor in given if tensor._variable is None)
        fit = all(v.dtype == t.dtype._numpy or v.constant is DEAD for v, t in plain)
        _require(fit, node, "has an input of the wrong dtype.")


def _check_control(node: Node) -> None:
    for kind in ("reads", "writes", "counters"):
        inner = {variable for block in node.blocks for variable in getattr(block, kind)}
        _require(inner <= set(getattr(node.op, kind)), node, f"hides the {kind} of its blocks.")
    if node.op.definition is primitives.CASE:
        shared = node.op.attrs["shared"]
        start = shared
        for block in node.blocks:
            stop = start + len(block.results) - shared
            _require_alike(node, block.results, node.outputs[:shared] + node.outputs[start:stop])
            start = stop
        return
    test, body = node.blocks
    width = len(body.parameters)
    for values in (
        test.parameters,
        body.results[:width],
        node.inputs[:width],
        node.outputs[:width],
    ):
        _require_alike(node, values, body.parameters)
    _require(len(test.results) == 1, node, "needs one result from its condition.")


def _require_alike(node: Node, values: tuple[Value, ...], models: tuple[Value, ...]) -> None:
    pairs = zip(values, models)
    fit = all(a.dtype == b.dtype or Kind.TOKEN in (a.kind, b.kind) for a, b in pairs)
    _require(fit and len(values) == len(models), node, "does not agree with its blocks in types.")


class _Order:
    """Checks that each variable's states form a chain, with every reader before the next writer."""

    def __init__(self) -> None:
        self._current: dict[Variable, State] = {}
        self._readers: dict[Variable, list[Node]] = collections.defaultdict(list)

    def add(self, node: Node) -> None:
        op = node.op
        taken, changed = ({s.variable for s in states} for states in (node.states, node.updates))
        _require(taken >= {*op.reads, *op.counters}, node, "uses a variable without its state.")
        _require(changed == {*op.writes, *op.counters}, node, "does not give the states it makes.")
        for state in node.states:
            is_current = self._current.setdefault(state.variable, state) is state
            _require(is_current, node, f"takes a past state of '{state.variable.op.name}'.")
            if state.variable not in changed:
                self._readers[state.variable].append(node)
        awaited = {*node.inputs, *node.captures, *node.after}
        for state in node.updates:
            for reader in self._readers.pop(state.variable, ()):
                problem = f"does not wait for a read of '{state.variable.op.name}'."
                _require(not awaited.isdisjoint(reader.outputs), node, problem)
            self._current[state.variable] = state
