"""Where in an iterator a dataset is read.

One dataset may be read in several places, as in `zip((d.map(image), d.map(label)))`. A shuffle or
a seeded random op gives each place the same sequence, so that the parts stay paired.
"""

from __future__ import annotations

import contextvars
import dataclasses
import hashlib
import struct
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from jflow.graph.context import Array
from jflow.platform import peers

T = TypeVar("T")
Path = tuple[int, ...]


@dataclasses.dataclass
class Randomness:
    """What one iterator's passes leave for those that follow.

    Attributes:
      entropy: decides every order that has no seed, so that a saved position decides them too.
      shuffles: for each path, a shuffle's two seeds and its count of passes.
      counters: for each path and function, the state of the function's random ops.
    """

    is_one_shot: bool
    entropy: bytes
    shuffles: dict[Path, tuple[int, int, int]] = dataclasses.field(default_factory=dict)
    counters: dict[tuple[Path, object], list[Array]] = dataclasses.field(default_factory=dict)


class Place(NamedTuple):
    """Attributes:
    path: the input that was chosen at each fork from the iterator down.
    passes: tells apart the passes that must not draw alike, as the epochs of a `repeat`.
    home: where a function made this dataset. As in TensorFlow, all that is read from there on
      shares one sequence for each seeded op.
    """

    randomness: Randomness
    path: Path = ()
    passes: Path = ()
    home: Path | None = None

    def branch(self, index: int, number: int | None = None) -> Place:
        """Go to one input, for the pass `number` if it is read many times."""
        if number is None and self.home is not None:
            number = index
        passes = self.passes if number is None else (*self.passes, number)
        return Place(self.randomness, (*self.path, index), passes, self.home)

    def inside(self, index: int, number: int) -> Place:
        """Go to the dataset from the call `number` of a function."""
        home = (*self.path, 0) if self.home is None else self.home
        return Place(self.randomness, (*self.path, index), (*self.passes, number), home)

    def fresh_seeds(self) -> tuple[int, int]:
        return mixed(self.randomness.entropy, self.path, self.passes)

    def call(self, function: Callable[[], T]) -> T:
        """Have this be the `current` place while `function` opens its streams."""
        token = _CURRENT.set(self)
        try:
            return function()
        finally:
            _CURRENT.reset(token)


def root(name: str, is_one_shot: bool = False) -> Place:
    """Make the place at which the op `name` starts to read."""
    return Place(Randomness(is_one_shot, peers.entropy(name, 16)))


def mixed(*parts: object) -> tuple[int, int]:
    """Hash bytes and tuples of integers into a pair of seeds."""
    return struct.unpack("<qq", hashlib.blake2s(repr(parts).encode(), digest_size=16).digest())


_CURRENT: contextvars.ContextVar[Place] = contextvars.ContextVar("place")
current = _CURRENT.get
