"""Computing an example's large results in the batch that they are bound for.

A result's *epilogue* is the cast and the arithmetic that come last in it, as when an image is
scaled and centred. Done in the batch's own row, that needs no temporary arrays and no stacking.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from jflow.backends.numpy import codegen
from jflow.graph import shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.tensor import Tensor
from jflow.ir.blocks import Block, Node
from jflow.ir.values import Value
from jflow.passes.dead_code import remove_dead_code
from jflow.passes.vectorization import static_bytes
from jflow.platform import aligned

# Smaller results are stacked sooner than Python can write them one by one.
_LEAST_BYTES = 1 << 13

_BOUNDS = {"Maximum": np.maximum, "Minimum": np.minimum}


def without_epilogues(
    cx: Any, block: Block, results: Sequence[Tensor], given: Container[Value]
) -> tuple[Block, list[Epilogue | None]]:
    """Make a block that gives, in place of each large result, the inputs of its epilogue."""
    epilogues = [
        Epilogue(cx, block, value, tensor._shape, given)
        if static_bytes(value.with_shape(tensor._shape)) >= _LEAST_BYTES and value not in given
        else None
        for value, tensor in zip(block.results, results)
    ]
    if not any(epilogues):
        return block, []
    inputs = (each.inputs if each else [value] for each, value in zip(epilogues, block.results))
    rest = Block(block.parameters, block.nodes, [v for each in inputs for v in each], block.after)
    return remove_dead_code(rest), epilogues


class Epilogue:
    """Computes `result` from `inputs`, into a given array.

    It goes back no further than a value that is `given`, or that something else uses too.
    """

    def __init__(
        self, cx: Any, block: Block, result: Value, shape: tuple[int, ...], given: Container[Value]
    ) -> None:
        self._shape, self._dtype = shape, result.dtype
        source, nodes, links, shapes = result, [], [], {}
        while source not in given and (source is result or block.uses[source] == 1):
            node = block.producers.get(source)
            if node is None or (position := _carried(node, shape)) is None:
                break
            nodes.append(node)
            source = node.inputs[position]
            if node.op.type == "Cast":
                break
            shapes[other := node.inputs[1 - position]] = node.op.tensors[1 - position]._shape
            links.append((_ufunc(node), other, position == 0))
        self.inputs = list(shapes := {source: shape} | shapes)
        self._shapes = list(shapes.values())
        self._links = [(f, self.inputs.index(other), first) for f, other, first in links[::-1]]
        self._is_copied = not links or source.dtype != result.dtype
        self._plan = functools.cache(
            lambda: cx.as_function(Block(self.inputs, nodes[::-1], [result]))
        )

    def allocate(self, count: int) -> np.ndarray:
        return aligned.empty((count, *self._shape), self._dtype)

    def write(self, cx: Context, values: Sequence[Array], row: np.ndarray) -> Array:
        """Return `row`, or a new array if `set_shape` promised other shapes than these."""
        if [value.shape for value in values] != self._shapes:
            return self._plan()(cx, *values)[0]
        x = values[0]
        if self._is_copied:
            row[...], x = x, row
        for ufunc, index, is_first in self._links:
            y = _widened(values[index], row.shape)
            x = ufunc(x, y, out=row) if is_first else ufunc(y, x, out=row)
        return row


def _carried(node: Node, shape: tuple[int, ...]) -> int | None:
    """Find the input of which a node only changes each element, if it is such a node."""
    op, shapes = node.op, [tensor._shape for tensor in node.op.tensors]
    if node.after or len(node.outputs) > 1 or node.outputs[0].dtype not in (np.float32, np.float64):
        return None
    if shape not in shapes or not all(map(shape_rules.is_known, shapes)):
        return None
    if op.type == "Cast":
        is_plain = node.inputs[0].dtype.kind in "biuf" and not op.attrs["Truncate"]
        return 0 if is_plain else None
    return (
        shapes.index(shape)
        if op.definition.elementwise and len(shapes) == 2 and _ufunc(node)
        else None
    )


def _ufunc(node: Node) -> Any:
    if node.op.type in _BOUNDS:
        # NumPy would pass on a NaN in the second input, which TensorFlow drops.
        bound = node.inputs[1].constant
        return None if bound is None or np.isnan(bound).any() else _BOUNDS[node.op.type]
    shaped = (
        value.with_shape(tensor._shape) for value, tensor in zip(node.inputs, node.op.tensors)
    )
    return codegen.as_ufunc(codegen.lowered(node._replace(inputs=tuple(shaped))))


def _widened(value: Array, shape: tuple[int, ...]) -> Array:
    """Repeat a value for each channel along a whole row, or NumPy starts a loop for each pixel."""
    if len(shape) > 2 and 1 < value.size == shape[-1] == value.shape[-1]:
        return value.reshape(1, -1).repeat(shape[-2], 0)
    return value


class Batches:
    """The arrays that the results of `count` examples go into. Threads may fill different rows."""

    def __init__(self, epilogues: Sequence[Epilogue | None], count: int) -> None:
        self._epilogues = epilogues
        self.arrays: list[Any] = [epilogue and epilogue.allocate(count) for epilogue in epilogues]
        self.are_filled = True

    def finish(self, cx: Context, index: int, values: list[Array]) -> list[Array]:
        """Give one example's results, from each epilogue's inputs and the other results in turn."""
        results, start = [], 0
        for epilogue, array in zip(self._epilogues, self.arrays):
            if epilogue is None:
                results.append(values[start])
                start += 1
                continue
            row, stop = array[index], start + len(epilogue.inputs)
            with np.errstate(all="ignore"):
                results.append(epilogue.write(cx, values[start:stop], row))
            if results[-1] is not row:
                self.are_filled = False
            start = stop
        return results
