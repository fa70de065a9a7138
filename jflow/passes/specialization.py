"""Making a block for what is known of its inputs, in which shape arithmetic is folded.

Each value gets its shape from the shape rules, with None for a size that they cannot tell. A node
whose shapes are then all known has been checked once and for all, and any other is checked when it
runs. Nothing is known of what follows from a value that may be dead.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from jflow.graph import errors
from jflow.graph.context import DEAD, Array
from jflow.graph.shape_rules import Shape, is_known, relax
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.op import ON_CONSTANTS, Op
from jflow.ir.rewriting import Builder
from jflow.ir.values import DONE, LONGEST_SHAPE, SMALL, Kind, Value, Variable, is_small
from jflow.passes.target import Target

# This stands for an unknown size in a shape that is otherwise known.
_UNKNOWN = np.iinfo(np.int32).min


def specialize(block: Block, target: Target) -> Block:
    """The result takes the same inputs, and ignores those that it has made constants."""
    builder = Builder(_Specializer(target.pads), enters=False)
    parameters = list(map(_passed_in, block.parameters, target.shapes))
    for place, value in enumerate(block.parameters):
        known = target.values.get(place)
        builder.substitute(
            value, parameters[place] if known is None else value.with_constant(known)
        )
    return builder.rewrite(block, parameters)


def _passed_in(value: Value, shape: Shape) -> Value:
    """Retype a value of which no rule has told. If it has no shape, it may be dead."""
    found = value.with_shape(None if value.kind is Kind.TENSOR_ARRAY else shape)
    found.may_be_dead = found.shape is None
    return found


class _Specializer:
    def __init__(self, pads: bool) -> None:
        self._pads = pads
        self._assigned: dict[Variable, Shape] = {}
        self._partial: dict[Value, np.ndarray] = {}

    def __call__(self, builder: Builder, node: Node) -> Sequence[Value]:
        constants = [value.constant for value in node.inputs]
        for array in constants:
            if array is DEAD and node.is_dead(constants):
                if node.updates:  # Later nodes take its states.
                    builder.add(node.with_blocks(_nested(builder, node, [])))
                builder.wait_for(node.inputs + node.captures)
                return [value.with_constant(DEAD) for value in node.outputs]
        if node.blocks:
            return _control(builder, node, self._pads)
        op, traits = node.op, node.op.definition
        shapes = self._infer(node, constants)
        sizes = None
        for variable in op.writes if traits.assigns else ():
            self._assigned[variable] = None if shapes is None else node.inputs[0].shape
        if shapes is not None and op.pure and op.dtypes:
            values = _simplified(builder, node, shapes)
            if values is None and (sizes := self._sizes(node, shapes)) is not None:  # noqa: SIM102
                if not any(_UNKNOWN in each.flat for each in sizes):
                    values = _as_constants(builder, node, sizes)
            if values is not None:
                return [*values, *(v.with_constant(DONE) for v in node.outputs[len(values) :])]
        if shapes is None or traits.gives_dead or traits.takes_dead:
            outputs = tuple([_passed_in(value, None) for value in node.outputs])
        else:
            pairs = itertools.zip_longest(node.outputs, shapes)
            outputs = tuple([v.with_shape(() if v.kind is Kind.TOKEN else s) for v, s in pairs])
        self._partial.update(zip(outputs, sizes or ()))
        return builder.add(Node(op, node.inputs, outputs, node.after, node.states, node.updates))

    def _sizes(self, node: Node, shapes: list[Shape]) -> list[np.ndarray] | None:
        """Follow a shape that is partly known through the ops that take it apart and join it."""
        op, inputs, dtype = node.op, node.inputs[: node.op.arity], node.outputs[0].dtype
        if op.type == "Shape" and inputs[0].shape is not None:
            return [np.array([_UNKNOWN if n is None else n for n in inputs[0].shape], dtype)]
        moves = op.definition.joins or (op.definition.views and inputs[0] in self._partial)
        if not (moves and dtype in (np.int32, np.int64) and is_checked(node._replace(outputs=()))):
            return None
        if not all(is_known(shape) and math.prod(shape) <= LONGEST_SHAPE for shape in shapes):
            return None
        if op.definition.views and any(value.constant is None for value in inputs[1:]):
            return None
        return _folded(op, [self._elements(value) for value in inputs])

    def _elements(self, value: Value) -> Array:
        known = self._partial.get(value, value.constant)
        return np.full(value.shape, _UNKNOWN, value.dtype) if known is None else known

    def _infer(self, node: Node, constants: list[Array]) -> list[Shape] | None:
        op = node.op
        shapes = [value.shape for value in node.inputs]
        if op.composite or any(value.may_be_dead for value in node.inputs):
            return None
        variables = [self._assigned.get(each, each.shape) for each in op.refs.values()]
        if not (op.definition.assigns or all(map(is_known, variables))):
            return None
        if self._partial and not self._partial.keys().isdisjoint(node.inputs):
            pairs = zip(map(self._partial.get, node.inputs), constants)
            constants = [
                c if p is None else [None if n == _UNKNOWN else n for n in p.ravel().tolist()]
                for p, c in pairs
            ]
        try:
            return op.infer(shapes, constants, variables)
        except errors.OpError:
            return None


def _nested(builder: Builder, node: Node, shapes: list[Shape]) -> list[Block]:
    blocks = []
    for block in node.blocks:
        parameters = list(
            map(_passed_in, block.parameters, itertools.chain(shapes, itertools.repeat(None)))
        )
        for old, new in zip(block.parameters, parameters):
            builder.substitute(old, new)
        blocks.append(builder.rewrite(block, parameters))
    return blocks


def _invariant(variable: Value, first: Shape) -> Shape:
    """Keep those sizes of a loop variable's first value that the graph says it always has."""
    if first is None:
        return None
    declared = variable.shape if variable.shape and len(variable.shape) == len(first) else None
    return relax(first, declared or (None,) * len(first))


def _control(builder: Builder, node: Node, pads: bool) -> Sequence[Value]:
    """Only XLA gets this form, and it refuses a loop that changes a size which is known here."""
    shapes = [value.shape for value in node.inputs]
    if pads and node.op.definition is primitives.WHILE:
        shapes = list(map(_invariant, node.blocks[1].parameters, shapes))
    blocks = _nested(builder, node, shapes)
    if node.op.definition is primitives.CASE:
        selector, shared = node.inputs[0], node.op.attrs["shared"]
        choices = [[value.shape for value in block.results[:shared]] for block in blocks]
        if selector.constant is not None and selector.size == 1:
            choices = [choices[primitives.taken(selector.constant, len(blocks))]]
        shapes = [each[0] if len(set(each)) == 1 else None for each in zip(*choices)]
        shapes = [] if selector.shape is None else shapes
    elif node.op.definition is primitives.WHILE:
        shapes += [None] * (len(blocks[1].results) - len(shapes)) + [()]
    else:
        shapes = []
    shapes += [None] * (len(node.outputs) - len(shapes))
    outputs = tuple(map(_passed_in, node.outputs, shapes))
    return builder.add(node.with_blocks(blocks)._replace(outputs=outputs))


def _simplified(builder: Builder, node: Node, shapes: list[Shape]) -> list[Value] | None:
    """Replace a pure node by constants or by its own inputs, if that can be done."""
    op, inputs = node.op, node.inputs[: node.op.arity]
    if op.definition.forwards:
        return _forwarded(builder, node)
    if op.definition.shape_only:
        arrays = [value.stand_in() if is_known(value.shape) else None for value in inputs]
    else:
        arrays = [value.constant for value in inputs]
    for array in arrays:
        if array is None:
            return None
    if any(is_known(shape) and math.prod(shape) > SMALL for shape in shapes):
        return None
    results = _folded(op, arrays)
    is_kept = results is not None and all(map(is_small, results))
    return _as_constants(builder, node, results) if results and is_kept else None


def _folded(op: Op, inputs: list[Array]) -> list[Array] | None:
    try:
        return op.fold(inputs)
    except (errors.OpError, ValueError, IndexError, ArithmeticError):
        return None  # The run raises it.


def _as_constants(builder: Builder, node: Node, arrays: list[Array]) -> list[Value]:
    builder.wait_for(node.inputs)  # Whatever computes a measured value may fail a check.
    return [value.with_constant(array) for value, array in zip(node.outputs, arrays)]


def _forwarded(builder: Builder, node: Node) -> list[Value] | None:
    """Ask the kernel which inputs it passes on, by giving it the values themselves."""
    op, inputs = node.op, node.inputs[: node.op.arity]
    if not is_checked(node._replace(outputs=())):
        return None
    given = [
        value.constant if place in op.concrete or value.constant is DEAD else value
        for place, value in enumerate(inputs)
    ]
    found = op.kernel(ON_CONSTANTS, *op.arguments(given))
    builder.wait_for(inputs if len(inputs) > 1 else ())
    pairs = zip(node.outputs, [found] if op.is_single else found)
    return [new if isinstance(new, Value) else old.with_constant(new) for old, new in pairs]


def is_checked(node: Node) -> bool:
    """Say whether a node of a specialized block has passed its shape rule for every run."""
    for value in node.inputs + node.outputs:
        if (value.shape is None or None in value.shape) and value.constant is not DEAD:
            return False
    return all(node.inputs[place].constant is not None for place in node.op.concrete)
