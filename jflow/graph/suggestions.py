"""The message for a name that a graph lacks."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Self

_MOST_CANDIDATES = 20_000


class MissingName(str):
    """A message that looks for similar names only when it is shown.

    Programs ask for names that may not exist and catch the error, so raising one must not search
    the graph.
    """

    _name: str
    _known: Collection[str]

    def __new__(cls, text: str, name: str, known: Collection[str]) -> Self:
        message = super().__new__(cls, text)
        message._name, message._known = name, known
        return message

    def __radd__(self, prefix: str) -> MissingName:
        return MissingName(prefix + super().__str__(), self._name, self._known)

    def __str__(self) -> str:
        import difflib

        candidates = list(itertools.islice(self._known, _MOST_CANDIDATES))
        near = difflib.get_close_matches(self._name, candidates, 3)
        return super().__str__() + (f" Similar names: {', '.join(near)}." if near else "")

    def __repr__(self) -> str:
        return repr(str(self))

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)
