"""TensorFlow 2's `==` and `!=`, which compare the elements of tensors and variables."""

from __future__ import annotations

import sys
from collections.abc import Callable

from jflow.graph import raw
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.tensor import Operators, Tensor

# `tensor in tensors` and weak dictionaries use `==` too, and in these packages they mean identity.
_BY_IDENTITY = ("jflow", "weakref", "_weakrefset")


def _comparison(op_type: str) -> Callable[[Operators, object], Tensor]:
    def compare(self: Operators, other: object) -> Tensor:
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if other is None or caller in _BY_IDENTITY or not executing_eagerly_outside_functions():
            return NotImplemented
        return raw.build(op_type, self, other)

    return compare


_METHODS = {"__eq__": _comparison("Equal"), "__ne__": _comparison("NotEqual")}


def enable_tensor_equality() -> None:
    """Compare elements under eager execution. In a graph for a session, `==` is still `is`."""
    for name, method in _METHODS.items():
        setattr(Operators, name, method)


def disable_tensor_equality() -> None:
    """Make `==` compare tensors by identity, as by default, so that they can be dict keys."""
    for name in _METHODS.keys() & vars(Operators).keys():
        delattr(Operators, name)
