"""The values of the IR. Each is defined once: by a node, as a parameter or as a constant."""

from __future__ import annotations

import enum
import math
import threading
from typing import Protocol

import numpy as np

from jflow.graph.context import DEAD, Array, Ref
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Shape, is_known
from jflow.graph.tensor import Tensor

SMALL = 1024
"""The most elements in a constant that is built into a program. A larger one is an argument."""

LONGEST_SHAPE = 32
"""The most integers in a value that is followed one by one, as a shape is."""

DONE: Array = np.True_
"""What a token holds once its node has run. If the node was skipped, it holds `DEAD`."""


class Kind(enum.IntEnum):
    """What a value holds while its block runs."""

    NUMBERS = 0
    OBJECTS = 1
    """Strings, or the handles of queues, tables and datasets. XLA has none of these."""
    TENSOR_ARRAY = 2
    """A TensorArray or a loop's history, which the graph shows as a float scalar."""
    TOKEN = 3
    """Nothing but the fact that a node has run."""


class Origin(enum.IntEnum):
    """What a value follows from, and so how early it can be known."""

    CONSTANTS = 1
    SHAPES = 2
    SHAPES_AND_SCALARS = 3
    """Those, and a few integers such as a fed batch size, for each value of which XLA compiles."""
    DATA = 4


class Value:
    """A typed value. Its node does not belong to it, so a rewritten node can keep its outputs.

    Attributes:
      shape: the graph's static shape, which `set_shape` may have got wrong. After the pass
        `specialize` it can be trusted.
      constant: the array, or `DEAD`, if the value is a constant. No node defines a constant.
      may_be_dead: the same pass could not tell that it is alive.
      tensor: the tensor of the user's graph that it stands for, if there is one.
    """

    __slots__ = ("constant", "dtype", "kind", "may_be_dead", "origin", "shape", "tensor")

    def __init__(
        self,
        dtype: np.dtype,
        shape: Shape,
        kind: Kind = Kind.NUMBERS,
        origin: Origin = Origin.DATA,
        tensor: Tensor | None = None,
        constant: Array = None,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.kind = kind
        self.origin = origin
        self.tensor = tensor
        self.constant = constant
        self.may_be_dead = False

    def with_shape(self, shape: Shape) -> Value:
        return Value(self.dtype, shape, self.kind, self.origin, self.tensor)

    def with_constant(self, array: Array) -> Value:
        return Value(self.dtype, array.shape, self.kind, Origin.CONSTANTS, self.tensor, array)

    @property
    def size(self) -> int | None:
        return math.prod(self.shape) if is_known(self.shape) else None

    def stand_in(self) -> Array:
        """Give the constant, or else an array of the known shape and dtype that takes no memory."""
        if self.constant is not None:
            return self.constant
        if self.dtype.hasobject:
            return np.broadcast_to(np.empty((), object), self.shape)
        return np.ndarray(self.shape, self.dtype, _ZEROS, 0, (0,) * len(self.shape))


_ZEROS = bytes(16)


def constant(array: Array) -> Value:
    array = np.asarray(array)
    kind = Kind.OBJECTS if array.dtype.hasobject else Kind.NUMBERS
    return Value(array.dtype, array.shape, kind, Origin.CONSTANTS, None, array)


def token() -> Value:
    return Value(DONE.dtype, (), Kind.TOKEN)


def history() -> Value:
    return Value(np.dtype(np.float32), (), Kind.TENSOR_ARRAY)


def is_small(array: Array) -> bool:
    return array is DEAD or array.size <= SMALL


class Variable(Ref, Protocol):
    """A variable, or the counter of a random op, in the store of a session."""

    op: Operation
    lock: threading.RLock
    is_remote: bool
    """Another task holds it."""


class State:
    """A variable between two writes. A node that writes it takes one state and gives the next."""

    __slots__ = ("variable",)

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
