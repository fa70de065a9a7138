"""What a shape rule is given, and the pieces that rules are made of.

A rule takes an `Operand` for each input and returns a `Shape` for each output. It runs when the op
is built, on whatever is known, and again with the real shapes when the op runs. So a rule is the
one place that checks shapes and axes, in both tiers. It refuses by raising ValueError with words
that can follow the op's name: "cannot multiply [2, 3] by [4, 5]."
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from jflow.graph.shapes import compatible, merge, relax, show

__all__ = ["compatible", "merge", "relax", "show"]

# Rules index and add shapes after checking their rank, which a checker cannot follow.
Shape = Any


class Operand:
    """An input as a shape rule sees it. This base class holds the value of a running op."""

    __slots__ = ("_value", "name", "shape")

    def __init__(self, name: str, shape: Shape, value: Any = None) -> None:
        self.name = name
        self.shape = shape
        self._value = value

    @property
    def rank(self) -> Any:
        return None if self.shape is None else len(self.shape)

    @property
    def value(self) -> Any:
        """The NumPy value if it is known, else None. Read only those declared `concrete`."""
        return self._value

    @property
    def partial(self) -> Any:
        """For an integer vector or scalar, a list with None for each unknown element.

        The list itself is None when even its length is unknown.
        """
        if self.value is not None:
            return self.value.ravel().tolist()
        count = size(self.shape)
        return None if count is None else [None] * count


def unchanged(x: Operand, *_: Any) -> Shape:
    """The rule for an op whose output has the shape of its first input."""
    return x.shape


def broadcasting(*operands: Operand) -> Shape:
    """The rule for an op that broadcasts all its inputs together."""
    shape = operands[0].shape
    for operand in operands[1:]:
        shape = broadcast(shape, operand.shape)
    return shape


def scalar(*_: Any) -> Shape:
    return ()


def unknown(*_: Any) -> Shape:
    return None


def matching(*operands: Operand) -> Shape:
    """The rule for an op whose inputs and output all have one shape."""
    return merge_all(operand.shape for operand in operands)


def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    rank = max(len(a), len(b))
    result = []
    for m, n in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b):
        if m == 1 or (m is None and n != 1):
            result.append(n)
        elif n in (1, None, m):
            result.append(m)
        else:
            raise ValueError(f"cannot broadcast {show(a)} with {show(b)}.")
    return tuple(result)


def merge_all(shapes: Iterable[Shape]) -> Shape:
    result = None
    for shape in shapes:
        result = merge(result, shape)
    return result


def merge_sizes(*sizes: int | None, what: str = "sizes") -> Any:
    """Return the one size that all of `sizes` describe."""
    known = [size for size in sizes if size is not None]
    if any(size != known[0] for size in known):
        raise ValueError(
            f"needs equal {what}, but got {' and '.join(map(str, dict.fromkeys(known)))}."
        )
    return known.pop() if known else None


def with_rank(operand: Operand, rank: int) -> Shape:
    """Return the operand's shape as a tuple of exactly `rank` sizes."""
    if operand.shape is None:
        return (None,) * rank
    if len(operand.shape) != rank:
        raise ValueError(
            f"needs '{operand.name}' to have rank {rank}, but its shape is {show(operand.shape)}."
        )
    return operand.shape


def with_rank_at_least(operand: Operand, rank: int) -> Shape:
    """Return the operand's shape, which is still None if its rank is unknown."""
    if operand.shape is not None and len(operand.shape) < rank:
        raise ValueError(
            f"needs '{operand.name}' to have rank {rank} or more, "
            f"but its shape is {show(operand.shape)}."
        )
    return operand.shape


def positive_axis(axis: Any, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"was given axis {axis}, which is outside [{-rank}, {rank}).")
    return int(axis) % rank


def size(shape: Shape) -> Any:
    """Count the elements of a shape, or return None if that is unknown."""
    return None if shape is None or None in shape else math.prod(shape)


def is_known(shape: Shape) -> bool:
    return shape is not None and None not in shape


def shape_from(operand: Operand) -> Shape:
    """Read an operand whose *value* is a shape, such as the `dims` of Fill."""
    if operand.rank is not None and operand.rank > 1:
        with_rank(operand, 1)
    sizes = operand.partial
    if sizes is not None and any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"cannot make a tensor of shape {show(sizes)}: a size is negative.")
    return None if sizes is None else tuple(sizes)
