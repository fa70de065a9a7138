"""Where in an iterator a dataset is read.

One dataset may be read in several places, as in `zip((d.map(image), d.map(label)))`. A shuffle
gives each place the same sequence of orders, so that the parts stay paired.
"""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Each element of a `flat_map` is a place, and there may be no end to them.
_MOST_STATES = 1 << 14


@dataclasses.dataclass(frozen=True)
class Place:
    """`path` has the input that was chosen at each fork from the iterator down."""

    is_one_shot: bool = False
    path: tuple[int, ...] = ()
    states: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def branch(self, index: int) -> Place:
        return Place(self.is_one_shot, (*self.path, index), self.states)

    def state(self, key: Any, create: Callable[[], T]) -> T:
        """Find what earlier passes over this place have left."""
        found = self.states.get((self.path, key)) or create()
        if len(self.states) < _MOST_STATES:
            self.states[self.path, key] = found
        return found

    def call(self, function: Callable[[], T]) -> T:
        """Have this be the `current` place while `function` opens its streams."""
        token = _CURRENT.set(self)
        try:
            return function()
        finally:
            _CURRENT.reset(token)


_CURRENT: contextvars.ContextVar[Place] = contextvars.ContextVar("place")
current = _CURRENT.get
