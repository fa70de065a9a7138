"""Sources of random bits. Each word is a function of its position, so both tiers draw the same.

An op with a seed of its own reads TensorFlow's Philox stream. Any other reads a 32-bit hash, which
is many times cheaper to compile and to run.
"""

from __future__ import annotations

import abc
import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jflow.graph import registry
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.ops.control.kernel_loops import repeat
from jflow.platform import peers

DERIVED_SEED = "_derived_seed"
"""Marks an op whose second seed came from its place in the graph and not from the program."""

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)

# NumPy makes a pass over memory for each step of a formula; this many words stay in the cache.
_BLOCK_WORDS = 1 << 15
_MOST_PACKED = 128
_ROUNDS = 10


class Stream(abc.ABC):
    """The random words that belong to one run of one op."""

    exact: bool
    """Whether the words must be used as TensorFlow uses them, so as to give its values."""

    def __init__(self, cx: Context) -> None:
        self.cx = cx

    @abc.abstractmethod
    def words(self, start: Any, count: int) -> Array:
        """Return a new uint32 vector. `start` is a multiple of 4, and may be traced."""

    def words_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the words at a vector of positions, which is not empty."""
        start = positions.min() // 4 * 4
        return self.words(start, positions.max() + 1 - start)[positions - start]

    def attempt(self, number: Any, count: int, wanted: np.ndarray | None = None) -> Array:
        """Return the words, or those `wanted`, for one round of a loop with `count` in each."""
        start = number * (count + -count % 4)
        return self.words(start, count) if wanted is None else self.words_at(start + wanted)

    def fill(
        self, shape: Any, dtype: Any, words_each: int, transform: Callable[[Array], Array]
    ) -> Array:
        """Make an array by transforming `words_each` words into each element.

        `transform` may overwrite its words, and always gets enough for an even number of elements.
        """

        def elements(start: int, count: int) -> Array:
            return transform(self.words(start * words_each, (count + count % 2) * words_each))

        return self.assemble(shape, dtype, elements)

    def assemble(self, shape: Any, dtype: Any, elements: Callable[[int, int], Array]) -> Array:
        """Make an array from `elements(start, count)`, which may give more than `count`."""
        size = math.prod(shape)
        if self.cx.traced or size <= _BLOCK_WORDS:
            return elements(0, size)[:size].astype(dtype, copy=False).reshape(shape)
        result = np.empty(size, dtype)
        for start in range(0, size, _BLOCK_WORDS):
            block = result[start : start + _BLOCK_WORDS]
            block[:] = elements(start, block.size)[: block.size]
        return result.reshape(shape)


class HashStream(Stream):
    """Hashes each position in three rounds, adding a word of the key before each of the first two.

    The multipliers are the golden ratio and the pair of Chris Wellons's `lowbias32`.
    """

    exact = False
    KEY_STEP = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)

    def __init__(self, cx: Context, key: Array) -> None:
        super().__init__(cx)
        self._key = key

    def words(self, start: Any, count: int) -> Array:
        xp = self.cx.xp
        x = xp.arange(count, dtype=np.uint32) + (self._key[0] + xp.asarray(start).astype(np.uint32))
        return self._hashed(x)

    def words_at(self, positions: np.ndarray) -> np.ndarray:
        return self._hashed(positions.astype(np.uint32) + self._key[0])

    def _hashed(self, x: Array) -> Array:
        x *= np.uint32(0x9E3779B1)
        x ^= x >> 16
        x += self._key[1]
        x *= np.uint32(0x7FEB352D)
        x ^= x >> 15
        x *= np.uint32(0x846CA68B)
        x ^= x >> 16
        return x


class PhiloxStream(Stream):
    """Philox-4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3" (2011)."""

    exact = True

    def __init__(self, cx: Context, key: Array, counter: Array) -> None:
        """`key` has two words and `counter` four, the least significant first."""
        super().__init__(cx)
        self._key = key.astype(np.uint64)
        words = counter.astype(np.uint64)
        self.position, self._high = words[0] | words[1] << _HALF, words[2] | words[3] << _HALF

    def counter_at(self, offsets: Array) -> tuple[Array, Array]:
        """Add to the counter, and give the low and the high 64 bits of the sum."""
        low = self.position + offsets.astype(np.uint64)
        return low, self._high + (low < self.position)

    def blocks(self, offsets: Array) -> Array:
        """Return a row of four words for each offset from the counter."""
        cx, counters = self.cx, self.counter_at(offsets)
        if not cx.traced and len(offsets) <= _MOST_PACKED and self._key.ndim == 1:
            return self._packed_blocks(*counters)
        lanes = [lane for half in counters for lane in (half & _LOW, half >> _HALF)]

        def scramble(rounds: int, *state: Array) -> tuple[Array, ...]:
            return rounds + 1, *_philox_round(*state, 0xFFFFFFFF, 1)

        _, *lanes, _, _ = repeat(cx, lambda n, *_: n < _ROUNDS, scramble, 0, *lanes, *self._key)
        return cx.xp.stack([lane.astype(np.uint32) for lane in lanes], 1)

    def _packed_blocks(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Hold each lane in one Python integer, with 64 bits a block, to spare NumPy's calls."""
        count = len(low)
        ones = int.from_bytes(b"\1\0\0\0\0\0\0\0" * count, "little")
        mask = ones * 0xFFFFFFFF
        packed = [int.from_bytes(half.tobytes(), "little") for half in (low, high)]
        lanes = [half >> shift & mask for half in packed for shift in (0, 32)]
        state = *lanes, *(word * ones for word in self._key.tolist())
        for _ in range(_ROUNDS):
            state = _philox_round(*state, mask, ones)
        joined = b"".join(lane.to_bytes(8 * count, "little") for lane in state[:4])
        return np.frombuffer(joined, "<u8").reshape(4, count).T.astype(np.uint32, order="C")

    def words(self, start: Any, count: int) -> Array:
        return self.blocks(start // 4 + self.cx.xp.arange(-(-count // 4))).ravel()[:count]


def _philox_round(*state: Array) -> tuple[Array, ...]:
    """Step four lanes and two words of the key. After them come a lane's mask and its unit.

    Only the low 32 bits of the second and fourth lanes count.
    """
    a, b, c, d, key, other_key, mask, one = state
    left, right = a * 0xD2511F53, c * 0xCD9E8D57
    a, c = right >> 32, left >> 32
    a ^= b
    a ^= key
    a &= mask
    c ^= d
    c ^= other_key
    c &= mask
    keys = (key + 0x9E3779B9 * one) & mask, (other_key + 0xBB67AE85 * one) & mask
    return a, right, c, left, *keys


class Runs(NamedTuple):
    """Stands for an op's state, and has its kernel draw each row as a run of its own would."""

    state: Ref
    number: int


class _Many(Stream):
    """A stream for each column of `states`. It serves only `fill`, of which each gives a share."""

    def __init__(self, cx: Context, states: np.ndarray) -> None:
        super().__init__(cx)
        self._states, self._count, self.exact = states, states.shape[1], len(states) > 2

    @classmethod
    def of_runs(cls, cx: Context, runs: Runs, blocks: int) -> _Many:
        states = np.repeat(runs.state.read()[:, None], runs.number, 1)
        first, steps = advance(cx, runs.state, blocks, runs.number), np.arange(runs.number)
        if isinstance(first, PhiloxStream):
            states[2:4] = (
                halves(cx, first.counter_at(steps * (blocks // runs.number))[0]).reshape(-1, 2).T
            )
        else:
            states += HashStream.KEY_STEP[:, None] * steps.astype(np.uint32)
        return cls(cx, states)

    def words(self, start: int, count: int) -> Array:
        if not self.exact:
            return HashStream(self.cx, self._states[..., None]).words(start, count).ravel()
        offsets = start // 4 + np.arange(-(-count // 4))
        states = self._states.repeat(len(offsets), 1)
        blocks = PhiloxStream(self.cx, states[:2], states[2:]).blocks(np.tile(offsets, self._count))
        return blocks.reshape(self._count, -1)[:, :count].ravel()

    def assemble(self, shape: Any, dtype: Any, elements: Callable[[int, int], Array]) -> Array:
        size = math.prod(shape) // self._count
        return elements(0, size).reshape(self._count, -1)[:, :size].astype(dtype).reshape(shape)


def is_seeded(op: Operation) -> bool:
    """Say whether an op draws numbers that a seed decides."""
    draws = registry.traits(op).state is initial_state
    return draws and bool(op._attrs["seed"] or op._attrs["seed2"])


def has_own_seed(op: Operation) -> bool:
    return is_seeded(op) and not op._attrs.get(DERIVED_SEED)


def initial_state(op: Operation, salt: bytes = b"") -> np.ndarray:
    """Make an op's state for a new session: a hash key, or a Philox key and counter.

    `salt` varies the key of an op that has only the graph's seed.
    """
    seeds = seeded_state(op._attrs["seed"], op._attrs["seed2"])
    if not seeds.any():
        return np.frombuffer(peers.entropy(op.name, 8), "<u4").copy()
    if op._attrs.get(DERIVED_SEED):
        key = hashlib.blake2s(seeds.tobytes() + salt, digest_size=8).digest()
        return np.frombuffer(key, "<u4").copy()
    return seeds


def seeded_state(seed: int, seed2: int) -> np.ndarray:
    """Make TensorFlow's first state: `seed` is the key, and `seed2` the counter's high half."""
    return np.array([seed, 0, seed2], "<i8").view("<u4")


def from_state(cx: Context, words: Array) -> Stream:
    """Open the stream of a state, which is a hash key of two words, or Philox's key and counter."""
    return HashStream(cx, words) if len(words) == 2 else PhiloxStream(cx, words[:2], words[2:])


def advance(cx: Context, state: Ref | Runs, blocks: int, runs: int = 1) -> Stream:
    """Take the stream for this run, and move `state` on.

    `blocks` is how far TensorFlow's kernel moves its Philox counter, which later runs depend on.
    """
    if isinstance(state, Runs):
        return _Many.of_runs(cx, state, blocks)
    words = state.read()
    stream = from_state(cx, words)
    if isinstance(stream, PhiloxStream):
        moved = halves(cx, stream.position + cx.xp.asarray(blocks, np.uint64))
        state.write(cx.xp.concatenate([words[:2], moved, words[4:]]))
    else:
        state.write(words + HashStream.KEY_STEP * np.uint32(runs))
    return stream


def stateless(cx: Context, seed: Array) -> Stream:
    """Make the stream that a pair of seeds names, by scrambling them under a fixed key.

    The pass `vectorize` may give a row of seeds for each example.
    """
    key = np.array([0x3EC8F720, 0x02461E29], np.uint32)
    if seed.ndim > 1:
        counters = halves(cx, seed.astype(np.uint64)).reshape(-1, 4).T
        states = np.zeros((6, len(seed)), np.uint32)
        states[[0, 1, 4, 5]] = PhiloxStream(cx, key, counters).blocks(np.zeros(len(seed))).T
        return _Many(cx, states)
    mixed = PhiloxStream(cx, key, halves(cx, seed.astype(np.uint64))).words(0, 4)
    return PhiloxStream(cx, mixed[:2], mixed * np.array([0, 0, 1, 1], np.uint32))


def halves(cx: Context, wide: Array) -> Array:
    """Split 64-bit integers into words, the less significant first."""
    if not cx.traced:
        return np.array(wide, "<u8").reshape(-1).view("<u4")
    return cx.xp.stack([wide & _LOW, wide >> _HALF], -1).astype(np.uint32).ravel()
