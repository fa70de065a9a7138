"""Drawing numbers one at a time, for host ops that decide as they go how many they need."""

from __future__ import annotations

import itertools

import numpy as np

from jflow.graph.context import Context, Ref
from jflow.ops.random import streams

_BATCH = 64


class Draws:
    """One run's numbers, made from the stream as TensorFlow's kernels make them."""

    def __init__(self, cx: Context, state: Ref, reserved_words: int) -> None:
        stream = streams.advance(cx, state, -(-reserved_words // 4))
        batches = (stream.words(start, _BATCH).tolist() for start in itertools.count(0, _BATCH))
        self._words = itertools.chain.from_iterable(batches)

    def below(self, limit: int) -> int:
        return next(self._words) % limit

    def float32(self) -> np.float32:
        return np.float32(self.below(2**23) / 2**23)

    def float64(self) -> float:
        return (self.below(2**20) << 32 | next(self._words)) / 2**52
