"""Making a block for one set of input shapes, in which shape arithmetic is folded.

Each value gets its exact shape from the shape rules, which also check the shapes once and for all.
Where a rule cannot tell or refuses, the shape is None, and so is that of all that follows from the
value: those nodes are checked when they run.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from jflow.graph import errors
from jflow.graph.context import DEAD, Array
from jflow.graph.shape_rules import Shape, is_known
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.op import ON_CONSTANTS
from jflow.ir.rewriting import Builder
from jflow.ir.values import DONE, SMALL, Kind, Value, Variable, is_small
from jflow.passes.target import Target


def specialize(block: Block, target: Target) -> Block:
    """The result takes the same inputs, and ignores those that it has made constants."""
    builder = Builder(_Specializer(), enters=False)
    parameters = []
    for place, (value, given) in enumerate(zip(block.parameters, target.inputs, strict=True)):
        parameters.append(_shaped(value, given.shape))
        if given is DEAD or place in target.keys:
            builder.substitute(
                value, value.with_constant(given if given is DEAD else np.array(given))
            )
        else:
            builder.substitute(value, parameters[-1])
    return builder.rewrite(block, parameters)


def _shaped(value: Value, shape: Shape) -> Value:
    is_exact = value.kind is not Kind.TENSOR_ARRAY and is_known(shape)
    return value.with_shape(tuple(map(int, shape)) if is_exact else None)


def _is_exact(value: Value) -> bool:
    return value.shape is not None or value.constant is DEAD


class _Specializer:
    def __init__(self) -> None:
        self._assigned: dict[Variable, Shape] = {}

    def __call__(self, builder: Builder, node: Node) -> Sequence[Value]:
        constants = [value.constant for value in node.inputs]
        if any(array is DEAD for array in constants) and node.is_dead(constants):
            if node.updates:  # Later nodes take its states.
                builder.add(node.with_blocks(self._nested(builder, node, None)))
            return [value.with_constant(DEAD) for value in node.outputs]
        if node.blocks:
            return self._control(builder, node)
        op = node.op
        shapes = self._infer(node, constants)
        for variable in op.writes if op.definition.assigns else ():
            self._assigned[variable] = None if shapes is None else node.inputs[0].shape
        if shapes is not None and op.pure and op.dtypes:  # noqa: SIM102
            if (values := _simplified(builder, node, shapes)) is not None:
                return [*values, *(v.with_constant(DONE) for v in node.outputs[len(values) :])]
        if shapes is None or op.definition.forwards or op.definition.gives_dead:
            shapes = [None] * len(node.outputs)
        else:
            pairs = itertools.zip_longest(node.outputs, shapes)
            shapes = [() if value.kind is Kind.TOKEN else shape for value, shape in pairs]
        return builder.add(node._replace(outputs=tuple(map(_shaped, node.outputs, shapes))))

    def _infer(self, node: Node, constants: list[Array]) -> list[Shape] | None:
        """Give the shapes of the results, or None if the node cannot be checked now."""
        op = node.op
        variables = [self._assigned.get(each, each.shape) for each in op.refs.values()]
        is_set = None not in variables or op.definition.assigns
        if op.composite or not is_set or not all(map(_is_exact, node.inputs)):
            return None
        try:
            return list(op.infer([value.shape for value in node.inputs], constants, variables))
        except errors.OpError:
            return None

    def _nested(self, builder: Builder, node: Node, shapes: list[Shape] | None) -> list[Block]:
        blocks = []
        for block in node.blocks:
            pairs = zip(block.parameters, shapes or [None] * len(block.parameters))
            parameters = [_shaped(value, shape) for value, shape in pairs]
            for old, new in zip(block.parameters, parameters):
                builder.substitute(old, new)
            blocks.append(builder.rewrite(block, parameters))
        return blocks

    def _control(self, builder: Builder, node: Node) -> Sequence[Value]:
        """Only XLA gets this form, and it refuses a loop whose variables change shape."""
        shapes = [value.shape for value in node.inputs]
        blocks = self._nested(builder, node, shapes)
        if node.op.definition is primitives.CASE:
            choices = [[v.shape for v in b.results[: node.op.attrs["shared"]]] for b in blocks]
            if (selector := node.inputs[0].constant) is not None and selector.size == 1:
                choices = [choices[primitives.taken(selector, len(blocks))]]
            is_sure = node.inputs[0].shape is not None
            shapes = [
                each[0] if is_sure and len(set(each)) == 1 else None for each in zip(*choices)
            ]
        else:
            histories = [None] * (len(blocks[1].results) - len(shapes))
            shapes = [*shapes, *histories, ()] if node.op.definition is primitives.WHILE else []
        shapes += [None] * (len(node.outputs) - len(shapes))
        outputs = tuple(map(_shaped, node.outputs, shapes))
        return builder.add(node.with_blocks(blocks)._replace(outputs=outputs))


def _simplified(builder: Builder, node: Node, shapes: list[Shape]) -> list[Value] | None:
    """Replace a pure node by constants or by its own inputs, if that can be done."""
    op, inputs = node.op, node.inputs[: node.op.arity]
    if op.definition.forwards:
        if any(inputs[place].constant is None for place in op.concrete):
            return None
        given = [
            v.constant if at in op.concrete or v.constant is DEAD else v
            for at, v in enumerate(inputs)
        ]
        found = op.kernel(ON_CONSTANTS, *op.arguments(given))
        pairs = zip(node.outputs, [found] if op.is_single else found)
        builder.wait_for(value for value in inputs if len(inputs) > 1)
        return [new if isinstance(new, Value) else old.with_constant(new) for old, new in pairs]
    if not (op.definition.shape_only or all(value.constant is not None for value in inputs)):
        return None
    if any(is_known(shape) and math.prod(shape) > SMALL for shape in shapes):
        return None
    try:
        arrays = op.fold([value.stand_in() for value in inputs])
    except (errors.OpError, ValueError, IndexError, ArithmeticError):
        return None
    if not all(map(is_small, arrays)):
        return None
    builder.wait_for(node.inputs)  # Whatever computes a measured value may fail a check.
    return [value.with_constant(array) for value, array in zip(node.outputs, arrays)]
