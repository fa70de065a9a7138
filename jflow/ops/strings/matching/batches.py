"""Running an automaton over many strings, in a loop.

The loop drops a string at the first cell that is not filled in. The automaton then learns those
cells, and the loop runs again. RE2 gets whatever is left, such as invalid UTF-8.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from jflow.formats.packed_strings import pack, unpack
from jflow.ops.strings.elements import decoded
from jflow.ops.strings.matching import programs
from jflow.ops.strings.matching.automata import (
    EDGE,
    END_SYMBOL,
    FIRST_START,
    KIND_OF_BYTE,
    SYMBOLS,
    UNFINISHED,
    Automaton,
)
from jflow.ops.strings.matching.engine import Rewrite
from jflow.platform.loops import loop

# What became of a string. Any other outcome is the state in which it was dropped.
_NO_MATCH, _MATCH, _NO_ROOM = -1, -2, -3
_ROUNDS, _LESSONS_PER_ROUND, _BYTES_READ_AHEAD = 32, 256, 1 << 16
# One call of the loop takes as long as this many calls of RE2, which take a microsecond each.
_FEWEST_CALLS = 100
_CALLS_TO_BUILD = 2000


class _Pool:
    """A pattern's automata that no thread is using, and the calls of RE2 that it has needed."""

    def __init__(self, pattern: str, is_full: bool) -> None:
        self._source, self._idle, self.calls = (pattern, is_full), list[Automaton](), 0

    @functools.cached_property
    def program(self) -> list[programs.Instruction]:
        """This is empty for a pattern that only RE2 can run."""
        try:
            return programs.program(*self._source)
        except programs.Unsupported:
            return []

    @contextlib.contextmanager
    def lent(self) -> Iterator[Automaton]:
        """An automaton whose learning was interrupted is not used again."""
        try:
            automaton = self._idle.pop()
        except IndexError:
            automaton = Automaton(self.program)
        yield automaton
        self._idle.append(automaton)


_pool = functools.lru_cache(maxsize=128)(_Pool)


def is_worthwhile(pattern: str, is_full: bool, calls: int) -> bool:
    """Count about so many calls of RE2, and say whether to use an automaton in their place."""
    if calls < _FEWEST_CALLS:
        return False
    pool = _pool(pattern, is_full)
    pool.calls += calls
    return pool.calls >= _CALLS_TO_BUILD and bool(pool.program) and _search.earns(calls)


def full_matches(pattern: str, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Say which strings of a vector match, and give the rows that are left for RE2."""
    matches = np.zeros(len(texts), bool)
    with _pool(pattern, True).lent() as automaton:
        return matches, _run(automaton, texts, None, False, matches)


def replaced(
    pattern: str, texts: np.ndarray, rewrite: Rewrite, every: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rewrite the strings of a vector, and give the rows that are left for RE2."""
    results = texts.copy()
    with _pool(pattern, False).lent() as automaton:
        return results, _run(automaton, texts, rewrite, every, results)


def _run(
    automaton: Automaton,
    texts: np.ndarray,
    rewrite: Rewrite | None,
    every: bool,
    results: np.ndarray,
) -> np.ndarray:
    rows, is_full = np.arange(len(texts)), rewrite is None
    codes = [code for p in rewrite or () for code in (p if isinstance(p, bytes) else [~p])]
    data, starts, ends = pack(texts)
    trail = np.empty(int((ends - starts).max(initial=0)) + 1, np.uint32)
    scratch = KIND_OF_BYTE, trail, np.empty(2 * programs.GROUPS, np.int64)
    how = np.array(codes, np.int64), is_full, every
    room = 0 if is_full else 2 * len(data) + len(codes)
    for _ in range(_ROUNDS):
        out, bounds = np.empty(room, np.uint8), np.zeros(len(rows) + 1, np.int64)
        outcomes, stops = report = np.empty((2, len(rows)), np.int64)
        _search(data, starts, ends, *automaton.tables, *scratch, *how, out, bounds, report)
        if len(found := (outcomes == _MATCH).nonzero()[0]):
            new = is_full or unpack(out[: bounds[-1]], bounds[found], bounds[1:][found])
            results[rows[found]] = new
        if not len(left := ((outcomes >= 0) | (outcomes == _NO_ROOM)).nonzero()[0]):
            return left
        rows, starts, ends = rows[left], starts[left], ends[left]
        has_learned = _teach(automaton, data, outcomes[left], stops[left], ends)
        if _NO_ROOM in outcomes:
            room *= 2
        elif not has_learned:
            break
    return rows


def _teach(
    automaton: Automaton, data: np.ndarray, states: np.ndarray, stops: np.ndarray, ends: np.ndarray
) -> bool:
    """Learn from some of the dropped strings, and say whether any of them can now go further."""
    lessons, characters = set(), set[str]()
    step = len(states) // _LESSONS_PER_ROUND + 1
    ahead = _BYTES_READ_AHEAD * step // len(states)
    for state, stop, end in zip(*(x[::step].tolist() for x in (states, stops, ends))):
        text = decoded(data[stop : min(stop + ahead, end)].tobytes())
        if state >= 0 and not _is_stray(text[:1]):
            lessons.add((state, text[:1].encode()))
            characters.update(() if text[:1].isascii() else text)
    # A text in Chinese would otherwise stop at each of thousands of characters.
    for character in itertools.filterfalse(_is_stray, characters):
        automaton.classify(character.encode())
    return sum(automaton.learn(*lesson) for lesson in lessons) > 0


def _is_stray(character: str) -> bool:
    return "\udc80" <= character <= "\udcff"


@loop(steps=lambda data, *_: len(data))
def _search(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    trie: np.ndarray,
    targets: np.ndarray,
    first_links: np.ndarray,
    links: np.ndarray,
    kinds: np.ndarray,
    trail: np.ndarray,
    groups: np.ndarray,
    rewrite: np.ndarray,
    is_full: bool,
    every: bool,
    out: np.ndarray,
    bounds: np.ndarray,
    report: np.ndarray,
) -> None:
    """Report each string's outcome and where it stopped. Rewrite those that match, into `out`.

    `rewrite` has bytes, and the complements of groups' numbers. `trail` keeps the cell that was
    taken at each byte of a string. An unsigned index spares Numba the test for a negative one.
    """
    used = copies = 0
    for index in range(len(rewrite)):
        copies += int(rewrite[index] < 0)
    for row in range(len(starts)):
        first, last = int(starts[row]), int(ends[row])
        outcome, position, copied, last_end = _NO_MATCH, first, first, -1
        while position <= last:
            before = int(kinds[data[position - 1]]) if position > first else EDGE
            state = (FIRST_START + before) * SYMBOLS
            at, end, node = position, -1, 0
            while True:
                if at < last:
                    node = int(trie[np.uint64((node & -256) + int(data[np.uint64(at)]))])
                else:
                    node = END_SYMBOL if node < 256 else 0
                cell = state + (node & 255)
                target = int(targets[np.uint64(cell)])
                trail[np.uint64(at - first)] = cell
                end = at if target & 1 else end
                if target < FIRST_START * SYMBOLS:
                    break
                state, at = target & -2, at + 1
            if not target:
                while at > position and trail[at - first - 1] % SYMBOLS == UNFINISHED:
                    at -= 1
                outcome, report[1, row] = state // SYMBOLS, at
                break
            if end < 0:
                break
            outcome = _MATCH
            if is_full:
                break

            # A character takes its step at its last byte, but what it finds lies before its first.
            at, link, known, after = end, 0, 0, end + 1
            while True:
                link += int(first_links[trail[np.uint64(at - first)]])
                while data[np.uint64(at)] & 0xC0 == 0x80:
                    at -= 1
                saves = int(links[np.uint64(link), 1]) & ~known
                known, slot = known | saves, 0
                while saves:
                    if saves & 1:
                        groups[slot] = at
                    saves, slot = saves >> 1, slot + 1
                if known & 1:
                    break
                link, at = 1 + int(links[np.uint64(link), 0]), at - 1
            end = int(groups[1])
            if end == last_end:  # An empty match straight after another match does not count.
                position = after
                continue

            # There is room for the rest of the string too.
            if used + last - copied + len(rewrite) + copies * (end - at) > len(out):
                outcome = _NO_ROOM
                break
            for source in range(copied, at):
                out[np.uint64(used)] = data[np.uint64(source)]
                used += 1
            for index in range(len(rewrite)):
                code = int(rewrite[index])
                if code >= 0:
                    out[np.uint64(used)] = code
                    used += 1
                elif known >> 2 * ~code & 1:
                    for source in range(groups[2 * ~code], groups[2 * ~code + 1]):
                        out[np.uint64(used)] = data[np.uint64(source)]
                        used += 1
            position = copied = last_end = end
            if not every:
                break
        if outcome != _MATCH:
            used = int(bounds[row])
        elif not is_full:
            for source in range(copied, last):
                out[np.uint64(used)] = data[np.uint64(source)]
                used += 1
        report[0, row], bounds[row + 1] = outcome, used
