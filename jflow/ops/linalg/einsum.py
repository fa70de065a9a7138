"""Einstein summation, built from transposes and matrix products."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.axes import Length, length_of
from jflow.ops.linalg.products import matmul

_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
# Labels for the axes under an ellipsis. No equation can hold these.
_UNNAMED = "".join(map(chr, range(0x100, 0x140)))


class _Term(NamedTuple):
    """A tensor, and a letter for each of its axes."""

    tensor: Tensor
    labels: str

    def arranged(self, labels: str) -> Tensor:
        order = [self.labels.index(label) for label in labels]
        if order == sorted(order):
            return self.tensor
        return raw.Transpose(self.tensor, order, name="transpose")

    def lengths(self, labels: str) -> list[Length]:
        return [length_of(self.tensor, self.labels.index(label)) for label in labels]

    def keeping(self, wanted: str) -> _Term:
        """Sum over every axis that is not wanted."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(raw.Sum(self.tensor, axes), _among(self.labels, wanted)) if axes else self

    def without_repeats(self) -> _Term:
        for label in self.labels:
            first, last = self.labels.index(label), self.labels.rindex(label)
            if first != last:
                others = [axis for axis in range(len(self.labels)) if axis not in (first, last)]
                diagonal = raw.MatrixDiagPart(raw.Transpose(self.tensor, [*others, first, last]))
                labels = "".join(self.labels[axis] for axis in others) + label
                return _Term(diagonal, labels).without_repeats()
        return self


def einsum(equation: str, *inputs: TensorLike, **kwargs: Any) -> Tensor:
    """Multiply the inputs from left to right, summing over the letters that the output lacks."""
    name = kwargs.pop("name", None)
    if kwargs:
        raise TypeError(f"tf.einsum has no argument named {', '.join(kwargs)}.")
    with name_scope(name, "einsum", inputs):
        tensors = [convert(x) for x in inputs]
        try:
            subscripts, output = _parse(equation, [x._shape for x in tensors])
            _label_sizes(subscripts, [x._shape for x in tensors])
        except ValueError as error:
            raise ValueError(f"tf.einsum {error}") from None
        result, *rest = (_Term(*pair).without_repeats() for pair in zip(tensors, subscripts))
        for done, term in enumerate(rest, 2):
            result = _multiply(result, term, output + "".join(subscripts[done:]))
        return result.keeping(output).arranged(output)


def _parse(equation: str, shapes: Sequence[Shape]) -> tuple[list[str], str]:
    """Give the labels of each input and of the output, with every ellipsis spelled out."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    written = left.split(",")
    if not all(map(_SUBSCRIPTS.fullmatch, [*written, output])):
        raise ValueError(f"cannot read '{equation}'. An equation looks like 'ij,jk->ik'.")
    if len(written) != len(shapes):
        raise ValueError(f"was given {len(shapes)} inputs, but '{equation}' has {len(written)}.")
    subscripts = list(map(_spelled_out, written, shapes))
    letters = "".join(subscripts)
    unnamed = _among(_UNNAMED, letters)[::-1]
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = output.replace("...", unnamed)
    if len(set(output)) < len(output) or not set(output) <= set(letters):
        raise ValueError(f"needs the output of '{equation}' to use letters of its inputs, once.")
    return subscripts, output


def _spelled_out(labels: str, shape: Shape) -> str:
    if "..." in labels:
        if shape is None:
            raise ValueError("cannot expand '...' for an input of unknown rank. Use set_shape.")
        labels = labels.replace("...", _UNNAMED[: max(len(shape) - len(labels) + 3, 0)][::-1])
    if shape is not None and len(shape) != len(labels):
        raise ValueError(f"cannot label an input of shape {show(shape)} with '{labels}'.")
    return labels


def _label_sizes(subscripts: Sequence[str], shapes: Sequence[Shape]) -> dict[str, Shape]:
    """Give each label's size, as a shape of one axis. A size of 1 broadcasts."""
    sizes: dict[str, Shape] = {}
    for labels, shape in zip(subscripts, shapes):
        for label, size in zip(labels, shape or [None] * len(labels)):
            try:
                sizes[label] = shape_rules.broadcast(sizes.get(label, ()), (size,))
            except ValueError:
                axis = "..." if label in _UNNAMED else label
                problem = f"was given sizes {sizes[label][0]} and {size} for the axis '{axis}'."
                raise ValueError(problem) from None
    return sizes


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _outside(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _multiply(a: _Term, b: _Term, needed: str) -> _Term:
    a, b = a.keeping(needed + b.labels), b.keeping(needed + a.labels)
    shared = _among(a.labels, b.labels)
    batch, summed = _among(shared, needed), _outside(shared, needed)
    rows, columns = _outside(a.labels, shared), _outside(b.labels, shared)
    left, right = _as_matrices(a, batch, rows, summed), _as_matrices(b, batch, summed, columns)
    product = matmul(left, right) if summed else raw.Mul(left, right)
    if len(rows) != 1 or len(columns) != 1:
        leading = [length_of(product, axis) for axis in range(len(batch))]
        product = _reshape(product, leading + a.lengths(rows) + b.lengths(columns))
    return _Term(product, batch + rows + columns)


def _as_matrices(term: _Term, batch: str, rows: str, columns: str) -> Tensor:
    x = term.arranged(batch + rows + columns)
    if len(rows) == len(columns) == 1:
        return x
    merged = [
        functools.reduce(operator.mul, term.lengths(group) or [1]) for group in (rows, columns)
    ]
    return _reshape(x, term.lengths(batch) + merged)


def _reshape(x: Tensor, lengths: list[Length]) -> Tensor:
    return raw.Reshape(x, convert(lengths, "int32", "shape"))


def _einsum_shape(inputs: list[Operand], *, equation: str) -> Shape:
    shapes = [x.shape for x in inputs]
    if None in shapes and "..." in equation:
        return None
    subscripts, output = _parse(equation, shapes)
    sizes = _label_sizes(subscripts, shapes)
    return tuple(sizes[label][0] for label in output)


@kernel("Einsum", shape=_einsum_shape, multiplies=True)
def _einsum(cx: Context, inputs: list[Array], *, equation: str) -> Array:
    return cx.xp.einsum(equation, *inputs, optimize=True)
