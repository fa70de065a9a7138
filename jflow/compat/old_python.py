"""The names that Python's own library has removed since 3.7, the last that TensorFlow 1 ran on."""

from __future__ import annotations

import collections
import collections.abc
import inspect
import time
from collections.abc import Callable
from typing import Any

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")

_ABSTRACT = """
    Callable Collection Container Generator Hashable ItemsView Iterable Iterator KeysView Mapping
    MappingView MutableMapping MutableSequence MutableSet Reversible Sequence Set Sized ValuesView
"""


def _getargspec(func: Callable[..., Any]) -> ArgSpec:
    spec = inspect.getfullargspec(func)
    if spec.kwonlyargs or spec.annotations:
        # Callers catch this, and then turn to getfullargspec.
        raise ValueError(f"{func!r} has keyword-only parameters or annotations.")
    return ArgSpec(*spec[:4])


def restore() -> None:
    removed: dict[Any, dict[str, Any]] = {
        collections: {name: getattr(collections.abc, name) for name in _ABSTRACT.split()},
        inspect: {"ArgSpec": ArgSpec, "getargspec": _getargspec},
        time: {"clock": time.process_time},
    }
    for module, names in removed.items():
        for name, value in names.items():
            vars(module).setdefault(name, value)
