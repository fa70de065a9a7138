"""Reading the datasets that a function returns."""

from __future__ import annotations

import dataclasses

from jflow.data.blocks import Element
from jflow.data.kernels.calls import Call
from jflow.data.kernels.prefetching import prefetched
from jflow.data.places import Place
from jflow.data.streams import Cursor, Source, State
from jflow.graph.context import Context


@dataclasses.dataclass
class Nested:
    """A pass over the result of a function's call `number`, which a restore makes again."""

    number: int
    arguments: Element
    source: Source
    cursor: Cursor

    def save(self) -> State:
        memories = self.source.memories()
        return {"number": self.number, "arguments": self.arguments, "memories": memories}


@dataclasses.dataclass
class Opener:
    """Opens the results of `call`, and keeps `ahead` elements ready in each.

    Attributes:
      branches: each result is a place of its own, where a shuffle starts afresh.
    """

    call: Call
    place: Place
    branches: bool
    ahead: int = 0

    def open(
        self,
        cx: Context,
        number: int,
        arguments: Element,
        memories: list[list[object]] | None = None,
    ) -> Nested:
        source = self.call(cx, arguments)[0].item()
        if memories is not None:
            source.recall(memories)
        place = self.place.inside(number if self.branches else 0, number)
        cursor = (prefetched(source, self.ahead) if self.ahead else source).open(place)
        return Nested(number, arguments, source, cursor)

    def reopen(self, cx: Context, state: State | None) -> Nested | None:
        return None if state is None else self.open(cx, **state)
