"""Joining each run of neighbouring tokens in a row, which is an n-gram."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from jflow.formats.packed_strings import as_array, unpack

# From this many tokens on, NumPy's fixed costs are repaid.
_MANY = 250


class Runs(NamedTuple):
    """How to make n-grams. An empty row counts as one empty token that adds to every width."""

    glue: bytes
    left: bytes
    right: bytes
    widths: tuple[int, ...]
    pad_width: int
    keeps_short: bool
    """Whether a row that is too short for every width gives itself, padded."""

    def of(self, tokens: np.ndarray, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the n-grams of each row of tokens, and the bounds of each row's."""
        if len(tokens) >= _MANY and self.widths and len(splits) > 1:
            lengths = np.subtract(splits[1:], splits[:-1], dtype=np.int64)
            if splits[0] == 0 and splits[-1] == len(tokens) and lengths.min() >= 0:
                return self._as_spans(tokens, lengths)
        found, bounds = list[bytes](), [0]
        for start, stop in itertools.pairwise(splits.tolist()):
            found += self._of_row(tokens[start:stop].tolist())
            bounds.append(len(found))
        return as_array(found), np.array(bounds)

    def _pads(self, width: int) -> int:
        return width - 1 if self.pad_width < 0 else min(self.pad_width, width - 1)

    def _of_row(self, words: list[bytes]) -> list[bytes]:
        found: list[bytes] = []
        held, left, right = words or [b""], [self.left], [self.right]
        for width in self.widths:
            pads, size = self._pads(width), width + (not words)
            row = left * pads + held + right * pads
            if (count := len(row) - size + 1) > 0:
                found += map(self.glue.join, zip(*[row[at : at + count] for at in range(size)]))
        if self.keeps_short and words and not found:
            return [self.glue.join(left * self.pad_width + words + right * self.pad_width)]
        return found

    def _as_spans(self, tokens: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Join all the padded rows once. Each n-gram is then a span of that text."""
        pads = [self._pads(width) for width in self.widths]
        most, held = max(pads), np.maximum(lengths, 1)
        firsts = (held + 2 * most).cumsum() - held - most
        fillers, repeats = np.empty((len(held), 3), object), np.full((len(held), 3), most)
        fillers[:], repeats[:, 1] = as_array([self.left, b"", self.right]), held
        stream = fillers.repeat(repeats.ravel())
        stream[_ranges(firsts, lengths)] = tokens
        items = stream.tolist()
        offsets = np.zeros(len(items) + 1, np.int64)
        (np.fromiter(map(len, items), np.int64, len(items)) + len(self.glue)).cumsum(
            out=offsets[1:]
        )

        # A column for each width, and a last one for a short row.
        sizes = np.array([*self.widths, 0]) + (lengths == 0)[:, None]
        sizes[:, -1] = held + 2 * most
        margins = np.array([*pads, most])
        counts = np.maximum(held[:, None] + 2 * margins - sizes + 1, 0)
        counts[:, -1] = self.keeps_short & (lengths > 0) & ~counts[:, :-1].any(1)
        starts = _ranges((firsts[:, None] - margins).ravel(), counts.ravel())
        ends = offsets[starts + sizes.repeat(counts.ravel())] - len(self.glue)
        found = unpack(np.frombuffer(self.glue.join(items), np.uint8), offsets[starts], ends)
        return found, np.concatenate([[0], counts.sum(1).cumsum()])


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Concatenate the ranges of `counts` numbers from each of `starts`."""
    return np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
