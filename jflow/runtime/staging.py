"""Cutting a plan into stages: host steps at even numbers, and traceable steps at odd ones.

A plan is cut at a host step, and where a computed value must be concrete.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from jflow.runtime.steps import Read, Step


def cuts(steps: Sequence[Step]) -> dict[Step, list[Step]]:
    """For each step that has any, list the steps whose results it needs before it is traced."""
    producers = {slot: step for step in steps if not step.folds for slot in step.outputs}
    needing = (step for step in steps if step.concrete and not step.host)
    found = {s: [producers[slot] for slot in s.concrete if slot in producers] for s in needing}
    return {step: sources for step, sources in found.items() if sources}


def stages(steps: Sequence[Step], on_host: Callable[[Step], object]) -> list[list[Step]]:
    """Divide ordered steps among the fewest stages, putting all that can be in the largest."""
    # Reads and markers can run in either kind of stage.
    parity = {s: 0 if on_host(s) else 1 if s.size else None for s in steps}
    if 0 not in parity.values() and not cuts(steps):
        return [[], list(steps)] if 1 in parity.values() else [list(steps)]
    edges = {s: [(earlier, 0) for earlier in s.after if earlier in parity] for s in steps}
    for step, sources in cuts(steps).items():
        edges[step] += [(source, 1) for source in sources if parity[step]]

    def first_stage(step: Step, stage: dict[Step, int], wanted: int = 0) -> int:
        first = max([wanted, *(stage[earlier] + gap for earlier, gap in edges[step])])
        return first if parity[step] in (None, first % 2) else first + 1

    earliest: dict[Step, int] = {}
    for step in steps:
        earliest[step] = first_stage(step, earliest)
    last = max(earliest.values())
    latest = dict.fromkeys(steps, last)
    for step in reversed(steps):
        latest[step] -= parity[step] not in (None, latest[step] % 2)
        for earlier, gap in edges[step]:
            latest[earlier] = min(latest[earlier], latest[step] - gap)

    sizes: collections.Counter[int] = collections.Counter()
    for step in steps:
        sizes[earliest[step]] += step.size * bool(parity[step])
    main = max(sizes, key=sizes.__getitem__)
    stage: dict[Step, int] = {}
    for step in steps:
        stage[step] = first_stage(step, stage, min(main, latest[step]) if parity[step] else 0)

    # A read waits for its user, since a value that crosses a stage is a copy of the variable.
    needed_by: dict[Step, int] = {}
    for step in reversed(steps):
        if isinstance(step, Read) and step in needed_by:
            stage[step] = needed_by[step] - (parity[step] == 0 and needed_by[step] % 2)
        for earlier, gap in edges[step]:
            needed_by[earlier] = min(needed_by.get(earlier, last), stage[step] - gap)
    found: list[list[Step]] = [[] for _ in range(last + 1)]
    for step in steps:
        found[stage[step]].append(step)
    return found
