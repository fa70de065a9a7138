"""Reading a stream in order, for host code that decides as it goes how many numbers it needs."""

from __future__ import annotations

import numpy as np

from jflow.graph.context import Context, Ref
from jflow.ops.random import streams

# Words are made ahead in batches, which double in size between these limits.
_LEAST_AHEAD, _MOST_AHEAD = 64, 4096


class Draws:
    """A position in a stream. Numbers are made from its words as in TensorFlow's kernels."""

    def __init__(self, stream: streams.Stream, taken: int = 0) -> None:
        self._stream = stream
        self._made = taken - taken % 4
        self._ready: list[int] = []
        self.words(taken % 4)

    @classmethod
    def of_run(cls, cx: Context, state: Ref, reserved_words: int) -> Draws:
        """Start on the stream of one run of an op, and move its `state` on."""
        return cls(streams.advance(cx, state, -(-reserved_words // 4)))

    @classmethod
    def of_state(cls, state: np.ndarray, taken: int = 0) -> Draws:
        """Start on the stream of a queue or a dataset, which reads one for all its life."""
        return cls(streams.from_state(Context(), state), taken)

    @property
    def taken(self) -> int:
        return self._made - len(self._ready)

    def words(self, count: int) -> list[int]:
        if count > len(self._ready):
            more = max(count + -count % 4, _LEAST_AHEAD, min(self._made, _MOST_AHEAD))
            self._ready += self._stream.words(self._made, more).tolist()
            self._made += more
        taken = self._ready[:count]
        del self._ready[:count]
        return taken

    def below(self, limit: int) -> int:
        return self.words(1)[0] % limit

    def float32(self) -> np.float32:
        return np.float32(self.below(2**23) / 2**23)

    def float64(self) -> float:
        return (self.below(2**20) << 32 | self.below(2**32)) / 2**52
