"""Fixing the order of reads and writes of variables, where TensorFlow would race.

A step sees every write that it depends on, by a data or control edge, and no other.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Mapping, Sequence

from jflow.runtime.steps import Read, Step
from jflow.runtime.store import Cell


def with_reads(
    steps: list[Step], reads: Mapping[Step, Sequence[Read]], last_reads: Sequence[Read]
) -> list[Step]:
    """Put `steps` in their final order, with the `reads` that each uses and the edges between.

    `last_reads` are for fetches, which see every write.
    """
    steps = _writes_late(steps)
    writers = [step for step in steps if step.writes]
    numbers: dict[Cell, list[int]] = collections.defaultdict(list)
    masks: dict[Cell, int] = collections.defaultdict(int)
    for number, writer in enumerate(writers):
        for cell in writer.writes:
            numbers[cell].append(number)
            masks[cell] |= 1 << number

    def place(step: Step, cell: Cell, seen: int) -> int | None:
        """Put `step` after the writes of `cell` numbered below `seen`, and before the next."""
        own = numbers.get(cell, ())
        position = bisect.bisect_left(own, seen)
        if position:
            step.after.append(writers[own[position - 1]])
        if position == len(own) or writers[own[position]] is step:
            return None
        writers[own[position]].after.append(step)
        return own[position]

    ancestry = _writes_behind(steps)
    before: dict[Step, list[Step]] = collections.defaultdict(list)
    done = 0
    for step in steps:
        for read in reads.get(step, ()):
            seen = (ancestry[step] & masks.get(read.cell, 0)).bit_length()
            following = place(read, read.cell, seen)
            is_overtaken = following is not None and following < done
            before[writers[following] if is_overtaken else step].append(read)  # type: ignore[index]
            step.after.append(read)
        for cell in step.reads:
            place(step, cell, done)
        done += bool(step.writes)
    for read in last_reads:
        place(read, read.cell, done)
    return [each for step in steps for each in (*before.get(step, ()), step)] + list(last_reads)


def _writes_late(steps: list[Step]) -> list[Step]:
    """Delay each write until all else that can run has, so that checks fail before it."""
    depths: dict[Step, int] = {}
    for step in steps:
        depths[step] = max([depths[s] + bool(s.writes) for s in step.after], default=0)
    return sorted(steps, key=lambda step: (depths[step], bool(step.writes)))


def _writes_behind(steps: list[Step]) -> dict[Step, int]:
    """Give each step the set of writes that it depends on, as a bit for each writer in order."""
    behind: dict[Step, int] = {}
    through: dict[Step, int] = {}
    count = 0
    for step in steps:
        mask = 0
        for earlier in step.after:
            mask |= through[earlier]
        behind[step] = through[step] = mask
        if step.writes:
            through[step] |= 1 << count
            count += 1
    return behind
