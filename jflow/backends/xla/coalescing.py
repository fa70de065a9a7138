"""Passing many small arrays between the host and a program as one of each dtype.

A transfer costs microseconds on a CPU and tens of them on an accelerator, however little it holds.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from jflow.graph.context import Array
from jflow.ir.values import SMALL

_FEWEST = 8


class Coalescer:
    """Joins the small ones among arrays like `examples` that are of the type `kind`."""

    def __init__(
        self,
        examples: Sequence[Array],
        kind: type | tuple[type, ...],
        largest: int = SMALL,
        fewest: int = _FEWEST,
    ) -> None:
        by_dtype = collections.defaultdict(list)
        for place, value in enumerate(examples):
            if isinstance(value, kind) and value.size <= largest:  # type: ignore[attr-defined]
                by_dtype[value.dtype].append(place)  # type: ignore[attr-defined]
        self.groups = [places for places in by_dtype.values() if len(places) >= fewest]
        joined = set[int]().union(*self.groups)
        self.apart = [place for place in range(len(examples)) if place not in joined]
        self._count = len(examples)
        self._pieces = [_pieces(places, examples) for places in self.groups]

    def join(self, xp: ModuleType, values: Sequence[Array]) -> list[Array]:
        """Give the arrays that stay apart, and then one for each group."""
        groups = ([values[place] for place in places] for places in self.groups)
        return [values[at] for at in self.apart] + [xp.concatenate(g, axis=None) for g in groups]

    def split(self, joined: Sequence[Array], to_host: bool = False) -> list[Array]:
        values: list[Array] = [None] * self._count
        for place, value in zip(self.apart, joined):
            values[place] = value
        for pieces, whole in zip(self._pieces, joined[len(self.apart) :]):
            whole = np.asarray(whole) if to_host else whole
            for place, span, shape in pieces:
                values[place] = whole[span].reshape(shape)
        return values


def _pieces(
    places: list[int], examples: Sequence[Array]
) -> list[tuple[int, slice, tuple[int, ...]]]:
    ends = itertools.accumulate([examples[place].size for place in places], initial=0)
    spans = itertools.starmap(slice, itertools.pairwise(ends))
    return [(place, span, examples[place].shape) for place, span in zip(places, spans)]
