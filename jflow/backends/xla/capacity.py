"""Deciding when a program's loops need more room, and when they have far too much.

A loop that records its trips pays on every run for all the room that it has. So one long run is
left to the interpreter, and room that has gone unused for long is given up.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping

# A program is made larger if it overflows again within this many runs.
_RARE = 16
# It is made smaller if it has this many times the room that its runs need.
_SLACK = 4
# The share of a trip's time that the room for an unused one costs.
_COST_OF_ROOM = 0.25


class Capacities:
    """The room in one program for each loop or TensorArray.

    `lengths` belongs to the store, and has the longest that each has grown. The next program
    takes its room from there.
    """

    def __init__(self, sizes: Mapping[Hashable, int], lengths: dict[Hashable, int]) -> None:
        self._sizes, self._lengths = sizes, lengths
        self._runs = self._passed = self._failed = 0
        self._longest, self._wasted = 0, 0.0

    def are_outgrown(self) -> bool:
        return any(self._lengths.get(key, 0) > size for key, size in self._sizes.items())

    def should_grow(self) -> bool:
        """Note a run that has overflowed, and say whether such runs are common."""
        is_common, self._runs = self._runs < _RARE, 0
        if not is_common:
            self._limit_lengths(self._sizes)
        return is_common

    def fail_often(self) -> bool:
        """Note a run that has failed a guard, and say whether too many do so."""
        self._failed += 1
        return self._failed > _SLACK and self._failed * _SLACK > self._passed

    def note_run(self, trips: Mapping[Hashable, int], seconds: float) -> None:
        """Note the trips of some loops in a run, which take `seconds` if they fill their room."""
        self._runs, self._passed = self._runs + 1, self._passed + 1
        if trips and all(count * _SLACK <= self._sizes[key] for key, count in trips.items()):
            self._longest = max(self._longest, *trips.values())
            self._wasted += seconds * _COST_OF_ROOM
        else:
            self._longest, self._wasted = 0, 0.0

    def should_shrink(self, price: float) -> bool:
        """Say whether unused room has by now cost as much as a compile."""
        if self._wasted < price or self._runs < _RARE:
            return False
        self._limit_lengths(dict.fromkeys(self._sizes, self._longest))
        return True

    def _limit_lengths(self, limits: Mapping[Hashable, int]) -> None:
        for key, limit in limits.items():
            self._lengths[key] = min(self._lengths.get(key, 0), limit)
