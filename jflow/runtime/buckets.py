"""Choosing the few padded programs that serve a segment whose input shapes keep changing.

Each run adds, to every program that could serve it, the time that this would save over the way that
it runs now. So the first program is one that suits many runs, and tighter ones follow as they pay.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING

from jflow.backends import costs
from jflow.graph.context import DEAD, Array
from jflow.graph.shape_rules import Shape
from jflow.runtime.candidates import Candidate, Compilation, Variant
from jflow.runtime.signatures import Signature, content

if TYPE_CHECKING:
    from jflow.backends.xla.program import Program

FEW_VARIANTS = 3
"""Up to this many sets of shapes count as steady, and each get a program of their own."""

_MOST_FAMILIES = _MOST_BUCKETS = 64
_LEAST_ROOM = 16
# A bound is a multiple of this share of the power of two above it.
_STEPS = 16


def _power_of_two(size: int) -> int:
    return size if size < 2 else max(1 << (size - 1).bit_length(), _LEAST_ROOM)


def _with_headroom(size: int) -> int:
    step = max(_power_of_two(size) // _STEPS, 1)
    return min((size // step + 1) * step, _power_of_two(size))


class Bucket(Candidate):
    """The variants whose sizes round up to the same powers of two.

    Attributes:
      least, most: for each input, the smallest and the largest size on each axis so far.
      adopted: the compile that gave its program, which has what that was made for.
    """

    runs = 0
    adopted: Compilation

    def __init__(self, family: Family, shapes: list[Shape], price: float, share: float) -> None:
        super().__init__(price * costs.PADDED_PRICE, share)
        self.family, self.least, self.most = family, shapes, shapes
        self._offers: tuple[int, list[tuple[Bucket, float]]] = (-1, [])
        self._padded: tuple[object, list[int], list[int]] = (None, [], [])

    def adopt(self, compilation: Compilation) -> None:
        compilation.finish()
        self.adopted = compilation
        super().adopt(compilation)
        self.family.forget_savings()

    def refuse(self, reason: str) -> None:
        super().refuse(reason)
        self.family.refusal = reason

    def note(self, saving: float, price: float) -> None:
        """Take the estimates for one of its variants to hold for all."""
        self.saving = self.family.saving = saving
        self.price = price * costs.PADDED_PRICE

    def include(self, shapes: list[Shape]) -> None:
        least = [tuple(map(min, *pair)) for pair in zip(self.least, shapes)]
        most = [tuple(map(max, *pair)) for pair in zip(self.most, shapes)]
        self.family.version += (least, most) != (self.least, self.most)
        self.least, self.most = least, most

    def rooms(self, is_tight: bool = True) -> list[Shape]:
        """Give the padded shapes. Tight ones are for the sizes so far, and the others for any."""
        bound = _with_headroom if is_tight else _power_of_two
        return [
            tuple(
                [bound(size) if fixed is None else size for size, fixed in zip(most, shape or ())]
            )
            for most, shape in zip(self.most, self.family.signature.shapes)
        ]

    def offers(self) -> list[tuple[Bucket, float]]:
        """List the buckets that could serve this one, best first, each with the share of the
        saving that its padding leaves."""
        if self._offers[0] != self.family.version:
            usual = [
                max(math.prod([(low + high) / 2 for low, high in zip(least, most)]), 1)
                for least, most in zip(self.least, self.most)
            ]
            most = [size for shape in self.most for size in shape]
            others = self.family.buckets.values()
            found = [(other, other._share_left(most, usual)) for other in others]
            found.sort(key=lambda pair: -pair[1])
            self._offers = self.family.version, [pair for pair in found if pair[1] > 0]
        return self._offers[1]

    def _share_left(self, most: list[int], usual: list[float]) -> float:
        """Weigh its padding for a bucket with these sizes, and so many elements in each input."""
        if self._padded[0] != (made_for := (self.most, self.family.signature.shapes)):
            rooms = self.rooms()
            self._padded = made_for, [n for room in rooms for n in room], [*map(math.prod, rooms)]
        _, bounds, elements = self._padded
        if not all(map(operator.le, most, bounds)):
            return 0.0
        return 1 - costs.COMPILED_TIME * (max([1.0, *map(operator.truediv, elements, usual)]) - 1)

    def program_for(self, variant: Variant, inputs: Sequence[Array]) -> Program | None:
        """Give its program if that can serve a run. Another thread may be replacing it."""
        if self.program is None or variant.fits is None:
            return None
        adopted = self.adopted
        if (program := adopted.program) not in variant.fits:
            variant.fits[program] = adopted.made_for[0].covers(inputs) and program.accepts(inputs)
        return program if variant.fits[program] else None

    def is_current(self, is_tight: bool) -> bool:
        """Say whether compiling again would only give the program that it has."""
        if self.program is None:
            return False
        signature, rooms = self.adopted.made_for
        return signature is self.family.signature and rooms == self.rooms(is_tight)


class Family:
    """The variants that differ only in sizes of two or more, and so can share a trace's symbols."""

    refusal: str | None = None
    saving = 0.0
    version = 0

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.buckets: dict[Hashable, Bucket] = {}

    def forget_savings(self) -> None:
        """Start afresh once there is a new program, which has taken over some of those runs."""
        for bucket in list(self.buckets.values()):
            if bucket.pending is None:
                bucket.saved = 0.0


class Families:
    """Those of one segment. `sizes` has the places of the concrete inputs that are integers."""

    def __init__(self, concrete: Sequence[int], sizes: Collection[int]) -> None:
        self._concrete, self._flags = concrete, [at for at in concrete if at not in sizes]
        self._families: dict[Hashable, Family] = {}
        self._variants = 0

    @property
    def are_many(self) -> bool:
        return self._variants >= FEW_VARIANTS

    def bucket(
        self, cells: Hashable, inputs: Sequence[Array], price: float, share: float
    ) -> Bucket | None:
        """Find the bucket of a new variant."""
        self._variants += 1
        shapes = [value.shape or () for value in inputs]
        kinds = [None if x is DEAD else tuple([min(n, 2) for n in x.shape]) for x in inputs]
        key = cells, *kinds, *(content(inputs[at]) for at in self._flags)
        if (family := self._families.get(key)) is None:
            if len(self._families) >= _MOST_FAMILIES:
                return None
            family = self._families[key] = Family(Signature.of(inputs, self._concrete))
        elif not family.signature.covers(inputs):
            family.signature = family.signature.relaxed(inputs)
            family.version += 1
        powers = tuple([_power_of_two(size) for shape in shapes for size in shape])
        if (bucket := family.buckets.get(powers)) is not None:
            bucket.include(shapes)
        elif len(family.buckets) < _MOST_BUCKETS and not family.refusal:
            bucket = Bucket(family, shapes, price, share)
            family.buckets, family.version = family.buckets | {powers: bucket}, family.version + 1
        return bucket
