"""Variables, whose values pass between the two backends."""

from __future__ import annotations

import sys
import threading
from typing import Any

import numpy as np

from jflow.graph import errors
from jflow.graph.context import Array, kept
from jflow.graph.operation import Operation
from jflow.ops.arrays.combining import combine_rows, put_rows
from jflow.ops.control.array_values import ArrayValue, Elements, Terms, Version

# In bytes. A smaller table is copied sooner than XLA is called.
_LEAST_KEPT_ON_DEVICE = 1 << 22

_UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


HOST_TYPES = frozenset([np.ndarray, Elements, Terms, Version, *np.sctypeDict.values()])
"""The commonest types that `to_host` leaves as they are."""


def is_scattered(value: Any) -> bool:
    """Say whether parts of a value lie only on other hosts."""
    return not (getattr(value, "is_fully_addressable", True) or value.is_fully_replicated)


def as_numpy(value: Array) -> np.ndarray:
    if not is_scattered(value):
        return np.asarray(value)
    from jflow.backends.xla.gathering import gather_array  # It imports JAX.

    return gather_array(value)


def to_host(value: Any) -> Any:
    """Bring a value that compiled code may have left on the device to the interpreter."""
    if type(value) in HOST_TYPES:
        return value
    if isinstance(value, ArrayValue):
        return value.on_host()
    return as_numpy(value) if hasattr(value, "sharding") else value


class Memory:
    """What the cells of one store share.

    Attributes:
      lock: held while a segment takes and replaces variables, and never while waiting for input.
      shape_version: changes whenever a variable gets its first value or a new shape.
      lengths: the longest that each loop or TensorArray has grown.
      copied_bytes: what the interpreter has copied in order to change a few rows.
      may_donate: XLA works in this process, and no other store has these arrays on a device.
      lends: an eager tensor may hold a variable's device array, which must then not be donated.
    """

    may_donate, lends = True, False

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.shape_version = 0
        self.lengths: dict[Any, int] = {}
        self.copied_bytes = 0


class Cell:
    """One variable. It is the `Ref` that a kernel gets in the interpreter.

    The value is a host array, a device array or both. A tier that reads it fills in its own side,
    and a tier that writes it empties the other.
    """

    is_remote = False

    def __init__(self, memory: Memory, op: Operation) -> None:
        self.op = op
        self.host: Any = None
        self.device: Any = None
        self.shape: Any = None
        self.dtype: Any = None
        self.lock = memory.lock
        self._memory = memory

    @property
    def initialized(self) -> bool:
        return self.shape is not None

    def read(self) -> Array:
        host = self.host
        if host is None:
            with self.lock:
                if self.shape is None:
                    raise uninitialized(self.op)
                if self.host is None:
                    self.host = as_numpy(self.device)
                host = self.host
        return host

    def write(self, value: Array) -> None:
        value = kept(np.asarray(value))
        with self.lock:
            self.replace(value, None)

    def unshare(self) -> None:
        """Copy the device array if anything else holds it. The caller holds the lock."""
        if self.device is not None and sys.getrefcount(self.device) > 2:
            self.device = self.device.copy()

    def replace(self, host: Any, device: Any) -> None:
        """Set both sides, either of which may be None. The caller holds the lock."""
        self.host, self.device = host, device
        value = device if host is None else host
        if getattr(value, "shape", None) != self.shape:
            self.shape, self.dtype = (None, None) if value is None else (value.shape, value.dtype)
            self._memory.shape_version += 1

    def rows(self, indices: Array) -> Array:
        return self.read().take(indices, 0)

    def scatter(self, indices: tuple[Array, ...], updates: Array, mode: str = "set") -> None:
        with self.lock:
            if self._stays_on_device():
                self._scatter_on_device(indices, updates, mode)
                return
            if not self._is_private():
                self.write(self.read().copy())
                self._memory.copied_bytes += self.host.nbytes
            self.device = None
            _scatter(self.host, indices, updates, mode)

    def _stays_on_device(self) -> bool:
        """Say whether this is a table that steps of the two tiers would otherwise copy in turn."""
        device = self.device
        is_large = device is not None and device.nbytes >= _LEAST_KEPT_ON_DEVICE
        return is_large and self._memory.may_donate and len(device.sharding.device_set) == 1

    def _scatter_on_device(self, indices: tuple[Array, ...], updates: Array, mode: str) -> None:
        from jflow.backends.xla.rows import replace_rows  # It imports JAX.

        touched, places = np.unique(indices[0], return_inverse=True)
        rows = self.rows(touched)
        _scatter(rows, (places.reshape(np.shape(indices[0])), *indices[1:]), updates, mode)
        if self._is_private():
            self.host[touched] = rows
        else:
            self.host = None  # A view of the buffer would turn the donation into a copy.
        if self._memory.lends:
            self.unshare()
        self.device = replace_rows(self.device, touched, rows)

    def _is_private(self) -> bool:
        """Say whether nothing else can see the host array: no view, value in flight or device."""
        if self.host is None or self.host.base is not None or not self.host.flags.writeable:
            return False
        return sys.getrefcount(self.host) == 2  # This cell, and the argument.


def _scatter(table: np.ndarray, indices: tuple[Array, ...], updates: Array, mode: str) -> None:
    if mode == "set" and len(indices) == 1:
        put_rows(table, indices[0], updates)
    elif mode == "set":
        table[indices] = updates
    elif len(indices) == 1 and _are_distinct(indices[0]):
        put_rows(table, indices[0], _UFUNCS[mode](table.take(indices[0], 0), updates))
    elif len(indices) == 1 and table.flags.c_contiguous:
        ids = np.asarray(indices[0])
        updates = np.broadcast_to(updates, ids.shape + table.shape[1:])
        combine_rows(_UFUNCS[mode], table, ids.ravel(), updates)
    else:
        _UFUNCS[mode].at(table, indices, updates)


def _are_distinct(indices: Array) -> bool:
    ordered = np.sort(indices, None)
    return not (ordered[1:] == ordered[:-1]).any()


def uninitialized(variable: Operation) -> errors.OpError:
    problem = (
        f"has no value yet.\nAttempting to use uninitialized value {variable.name}: run "
        "tf.global_variables_initializer() (and tf.local_variables_initializer() for metrics and "
        "epoch counters) after building the graph, or restore a checkpoint."
    )
    return errors.FailedPreconditionError(None, variable, variable._explain(problem))
