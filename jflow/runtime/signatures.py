"""What the inputs of a segment have in common, over the runs that it has had."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from jflow.graph.context import DEAD, Array
from jflow.graph.shape_rules import Shape, relax


@dataclasses.dataclass(frozen=True)
class Signature:
    """What a block can be specialized for.

    Attributes:
      shapes: the shape of each input, with None for whatever has varied.
      values: by their places, the inputs that have always been dead, or concrete and the same.
    """

    shapes: Sequence[Shape]
    values: Mapping[int, Array]

    @classmethod
    def of(cls, inputs: Sequence[Array], concrete: Collection[int]) -> Signature:
        """Describe one run, in which the inputs at the places `concrete` have known values."""
        places = (at for at, value in enumerate(inputs) if value is DEAD or at in concrete)
        values = {at: DEAD if inputs[at] is DEAD else np.array(inputs[at]) for at in places}
        return cls([value.shape for value in inputs], values)

    def covers(self, inputs: Sequence[Array]) -> bool:
        for shape, value in zip(self.shapes, inputs):
            if shape != value.shape and relax(shape, value.shape) != shape:
                return False
        return all(_is_same(known, inputs[at]) for at, known in self.values.items())

    def relaxed(self, inputs: Sequence[Array]) -> Signature:
        """Give the most exact signature that covers these inputs too."""
        shapes = [relax(shape, value.shape) for shape, value in zip(self.shapes, inputs)]
        return Signature(
            shapes, {at: v for at, v in self.values.items() if _is_same(v, inputs[at])}
        )


def _is_same(known: Array, given: Array) -> bool:
    if known is DEAD or given is DEAD:
        return known is given
    return known.shape == given.shape and content(known) == content(given)


def content(value: Array) -> Hashable:
    """Give what tells a concrete value from any other of its shape."""
    if value is DEAD:
        return None
    array = np.asarray(value)
    return tuple(array.flat) if array.dtype.hasobject else array.tobytes()
