"""Datasets of tensors, of numbers, and of what a Python generator yields."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jflow.data import structure
from jflow.data.blocks import END, Block, Element
from jflow.data.kernels.calls import function_of
from jflow.data.streams import Source, Stream, dataset_kernel
from jflow.graph import errors, literals, shapes
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.specs import TensorSpec
from jflow.ops.host.py_func import python_errors


class Slices(Stream):
    saved = ("taken",)

    def __init__(self, block: Block) -> None:
        self._block, self._taken = block, 0

    def read(self, cx: Context, count: int) -> Block:
        block = self._block[self._taken : self._taken + count]
        self._taken += block.size
        return block


@dataclasses.dataclass
class InMemory:
    """Opens a dataset that is all in one block, and so can be saved as an element of another."""

    block: Block

    def __call__(self) -> Slices:
        return Slices(self.block)


def in_memory(block: Block) -> Source:
    return Source(InMemory(block), block.size)


def sliced(element: Element) -> Block:
    """Split an element along the first axis of every component."""
    if any(not np.ndim(part) for part in element):
        raise errors.invalid("cannot slice a scalar: every component needs a first dimension.")
    if len(sizes := {len(part) for part in element}) > 1:
        raise errors.invalid(f"needs one first dimension in all components, not {sorted(sizes)}.")
    return Block(element, sizes.pop())


@dataset_kernel("TensorDataset")
def _tensors(cx: Context, components: list[Array]) -> Source:
    return in_memory(Block.of([components]))


@dataset_kernel("TensorSliceDataset")
def _tensor_slices(cx: Context, components: list[Array]) -> Source:
    return in_memory(sliced(components))


@dataset_kernel("SparseTensorSliceDataset")
def _sparse_slices(cx: Context, indices: Array, values: Array, dense_shape: Array) -> Source:
    if (np.diff(indices[:, 0]) < 0).any():
        problem = "needs indices that are ordered by row.\nUse tf.sparse.reorder."
        raise errors.UnimplementedError(None, None, problem)
    edges = np.searchsorted(indices[:, 0], np.arange(dense_shape[0] + 1))
    parts = map(slice, edges[:-1], edges[1:])
    return in_memory(Block.of([(indices[p, 1:], values[p], dense_shape[1:]) for p in parts]))


class Range(Stream):
    saved = ("taken",)

    def __init__(self, numbers: range) -> None:
        self._numbers, self._taken = numbers, 0

    def read(self, cx: Context, count: int) -> Block:
        taken = self._numbers[self._taken : self._taken + count]
        self._taken += len(taken)
        return Block([np.fromiter(taken, np.int64)], len(taken)) if taken else END


@dataset_kernel("RangeDataset")
def _range(cx: Context, start: int, stop: int, step: int) -> Source:
    if not step:
        raise errors.invalid("needs a step that is not zero.")
    return Source(lambda: Range(range(start, stop, step)), max(0, -((start - stop) // step)))


@dataclasses.dataclass(eq=False)
class Generator:
    """Stands in the `func` attributes of a GeneratorDataset."""

    start: Callable[..., Any]
    spec: Any
    name = "generator"
    pure = False
    stateful_op = "PyFunc"


class Generated(Stream):
    def __init__(self, generator: Generator, args: list[Array]) -> None:
        self._generator, self._args = generator, args
        self._specs = structure.flatten(generator.spec)
        self._items: Iterator[Any] | None = None

    def next(self, cx: Context) -> Element | None:
        with python_errors():
            if self._items is None:
                args = (x.copy() if x.ndim else x[()] for x in self._args)
                self._items = iter(self._generator.start(*args))
            item = next(self._items, END)
        if item is END:
            return None
        try:
            leaves = structure.flatten_up_to(self._generator.spec, item)
            return list(map(_component, self._specs, leaves))
        except (TypeError, ValueError, OverflowError) as error:
            raise errors.invalid(
                f"cannot use what its generator yielded. {error}\n"
                "Make output_types and output_shapes describe each item."
            ) from None

    def close(self) -> None:
        self._items = iter(())


def _component(spec: TensorSpec, value: Any) -> np.ndarray:
    if spec.dtype.name == "string":
        array = literals.to_strings(value).copy()
    else:
        array = np.array(value, spec.dtype._numpy)
    if not shapes.compatible(spec._carrier_shape, array.shape):
        raise ValueError(f"It has shape {array.shape} where {spec.shape} was expected.")
    return array


@dataset_kernel("GeneratorDataset")
def _generator(cx: Context, args: list[Array], *_: Any, op: Operation) -> Source:
    generator = function_of(op, "next_func")
    return Source(lambda: Generated(generator, args), pure=False)
