"""Placing the boxes of a graph in rows, so that edges run downwards and seldom cross."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

_GAP = 16
_SWEEPS = 6


@dataclasses.dataclass(eq=False)
class Place:
    """The middle of a box, or a point where an edge passes through a row."""

    row: int
    width: float = 0
    x: float = 0


def arrange(
    widths: Mapping[Any, float], edges: Sequence[tuple[Any, Any]]
) -> tuple[dict[Any, Place], list[list[Place]]]:
    """Give each box a place, and each edge the places that it goes through."""
    rows = _rows(list(widths), edges)
    places = {box: Place(rows[box], width) for box, width in widths.items()}
    routes = []
    for start, end in ((places[a], places[b]) for a, b in edges):
        step = 1 if start.row < end.row else -1
        routes.append([start, *map(Place, range(start.row + step, end.row, step)), end])
    neighbours: dict[Place, list[Place]] = collections.defaultdict(list)
    for a, b in itertools.chain.from_iterable(map(itertools.pairwise, routes)):
        neighbours[a].append(b)
        neighbours[b].append(a)
    everything = list(dict.fromkeys([*places.values(), *neighbours]))
    table = [[p for p in everything if p.row == row] for row in sorted({p.row for p in everything})]
    for sweep in range(_SWEEPS):
        side = 1 if sweep % 2 else -1
        for row in table[::-side]:
            wishes = {}
            for place in row:
                near = [other.x for other in neighbours[place] if other.row == place.row + side]
                wishes[place] = statistics.fmean(near or [place.x])
            _pack(wishes)
    left = min((place.x - place.width / 2 for place in everything), default=0)
    for place in everything:
        place.x -= left
    return places, routes


def _rows(boxes: list[Hashable], edges: Sequence[tuple[Any, Any]]) -> dict[Any, int]:
    """Number the rows. Folding can make cycles, in which the later edge runs upwards."""
    users: dict[Any, list[Any]] = {box: [] for box in boxes}
    for start, end in edges:
        users[start].append(end)
    finished: dict[Any, int] = {}
    entered = set()

    def visit(box: Any) -> None:
        if box not in entered:
            entered.add(box)
            for user in users[box]:
                visit(user)
            finished[box] = len(finished)

    for box in boxes:
        visit(box)
    below = {box: [user for user in users[box] if finished[user] < finished[box]] for box in boxes}
    rows = dict.fromkeys(boxes, 0)
    for box in reversed(finished):
        for user in below[box]:
            rows[user] = max(rows[user], rows[box] + 1)
    # A variable or an input belongs just above its first user.
    for box in finished:
        rows[box] = min((rows[user] - 1 for user in below[box]), default=rows[box])
    return rows


def _pack(wishes: dict[Place, float]) -> None:
    """Put the places of a row as near to where they wish to be as their widths allow."""
    clusters: list[list[Place]] = []

    def settle(cluster: list[Place]) -> None:
        ends = list(itertools.accumulate(place.width + _GAP for place in cluster))
        middles = [end - (place.width + _GAP) / 2 for place, end in zip(cluster, ends)]
        shift = statistics.fmean(wishes[place] - x for place, x in zip(cluster, middles))
        for place, x in zip(cluster, middles):
            place.x = x + shift

    for place in sorted(wishes, key=wishes.__getitem__):
        cluster = [place]
        settle(cluster)
        while clusters and _overlap(clusters[-1][-1], cluster[0]):
            cluster = clusters.pop() + cluster
            settle(cluster)
        clusters.append(cluster)


def _overlap(left: Place, right: Place) -> bool:
    return right.x - left.x < (left.width + right.width) / 2 + _GAP
