"""The default names of layers."""

from __future__ import annotations

import collections
import itertools
import re
import weakref
from collections.abc import Container

from jflow.graph.defaults import get_default_graph
from jflow.graph.graph import Graph

_WORD_BOUNDARY = re.compile(r"(?<=.)(?=[A-Z][a-z0-9])|(?<=[a-z])(?=[A-Z])")
_counts: weakref.WeakKeyDictionary[Graph, collections.Counter[str]] = weakref.WeakKeyDictionary()


def snake_case(class_name: str) -> str:
    """Turn BasicLSTMCell into basic_lstm_cell, and Conv2D into conv2d."""
    name = _WORD_BOUNDARY.sub("_", class_name).lower()
    # A scope's name cannot start with an underscore.
    return f"private{name}" if name.startswith("_") else name


def reset_uids() -> None:
    """Start the numbering of layers again, in every graph."""
    _counts.clear()


def numbered(name: str, zero_based: bool = True) -> str:
    """Number `name` by how often the default graph has been asked for it."""
    counts = _counts.setdefault(get_default_graph(), collections.Counter())
    counts[name] += 1
    number = counts[name] - zero_based
    return f"{name}_{number}" if number else name


def unique_among(name: str, taken: Container[str]) -> str:
    """Give `name`, or else the first of `name_1`, `name_2` and so on that is free."""
    others = (f"{name}_{number}" for number in itertools.count(1))
    return next(each for each in itertools.chain([name], others) if each not in taken)
