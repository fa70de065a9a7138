"""The state that outlasts a run: variables, random counters, queues, tables and iterators."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.graph import errors, hooks
from jflow.graph.context import Array, kept
from jflow.graph.operation import Operation

if TYPE_CHECKING:
    from jflow.runtime.plan import Plan
    from jflow.runtime.segment import Frame
    from jflow.runtime.steps import Step

_UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


def is_scattered(value: Any) -> bool:
    """Say whether parts of a value lie only on other hosts."""
    return not (getattr(value, "is_fully_addressable", True) or value.is_fully_replicated)


def as_numpy(value: Array) -> np.ndarray:
    return hooks.call("gather_array", value) if is_scattered(value) else np.asarray(value)


class Cell:
    """One variable. It is the `Ref` that a kernel gets in the interpreter.

    The value is a host array, a device array or both. A tier that reads it fills in its own side,
    and a tier that writes it empties the other.
    """

    def __init__(self, store: Store, op: Operation) -> None:
        self.op = op
        self.host: Any = None
        self.device: Any = None
        self.shape: Any = None
        self.dtype: Any = None
        self._store = store

    @property
    def initialized(self) -> bool:
        return self.shape is not None

    def read(self) -> Array:
        host = self.host
        if host is None:
            with self._store.lock:
                if self.shape is None:
                    raise uninitialized(self.op)
                if self.host is None:
                    self.host = as_numpy(self.device)
                host = self.host
        return host

    def write(self, value: Array) -> None:
        value = kept(np.asarray(value))
        with self._store.lock:
            self.replace(value, None)

    def replace(self, host: Any, device: Any) -> None:
        """Set both sides, either of which may be None. The caller holds the store's lock."""
        self.host, self.device = host, device
        value = device if host is None else host
        if getattr(value, "shape", None) != self.shape:
            self.shape, self.dtype = (None, None) if value is None else (value.shape, value.dtype)
            self._store.layout += 1

    def rows(self, indices: Array) -> Array:
        return self.read()[indices]

    def scatter(self, indices: tuple[Array, ...], updates: Array, mode: str = "set") -> None:
        with self._store.lock:
            if not self._is_private():
                self.write(self.read().copy())
                self._store.copied_bytes += self.host.nbytes
            table = self.host
            self.device = None
            if mode == "set":
                table[indices] = updates
            elif len(indices) == 1 and _are_distinct(indices[0]):
                table[indices] = _UFUNCS[mode](table[indices], updates)  # Faster than `at`.
            elif len(indices) == 1 and table.flags.c_contiguous:
                # `at` is fast only on a vector, so every element gets an index of its own.
                row = np.arange(math.prod(table.shape[1:])).reshape(table.shape[1:])
                places = np.add.outer(np.asarray(indices[0], np.intp) * row.size, row)
                updates = np.broadcast_to(updates, places.shape)
                _UFUNCS[mode].at(table.reshape(-1), places.ravel(), updates.ravel())
            else:
                _UFUNCS[mode].at(table, indices, updates)

    def _is_private(self) -> bool:
        """Say whether nothing else can see the host array: no view, value in flight or device."""
        if self.host is None or self.host.base is not None or not self.host.flags.writeable:
            return False
        return sys.getrefcount(self.host) == 2  # This cell, and the argument.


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


class Store:
    """Cells and resources, by container and shared name.

    Attributes:
      lock: held while a segment takes and replaces variables, and never while waiting for input.
      layout: changes whenever a variable gets its first value or a new shape.
      lengths: the longest that each loop or TensorArray has grown.
      copied_bytes: what the interpreter has copied in order to change a few rows.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.layout = 0
        self.lengths: dict[Any, int] = {}
        self.copied_bytes = 0
        self.cells: dict[Any, Cell] = {}
        self._resources: dict[tuple[str, str], Any] = {}
        self._creating = threading.RLock()

    def cell(self, variable: Operation) -> Cell:
        key = key_of(variable)
        return self.cells.get(key) or self.cells.setdefault(key, Cell(self, variable))

    def counter(self, op: Operation, first_value: Callable[[Operation], Array]) -> Cell:
        """Find the private variable of an op such as a random one."""
        with self.lock:
            if op not in self.cells:
                self.cells[op] = Cell(self, op)
                self.cells[op].replace(np.array(first_value(op)), None)
            return self.cells[op]

    def take_counter(self, op: Operation) -> Cell:
        """Leave an op's private variable to the plans that have it already."""
        with self.lock:
            cell = self.cells.pop(op)
            return self.cells.setdefault(cell, cell)

    def resource(self, op: Operation, create: Callable[[], Any]) -> Any:
        key = key_of(op)
        if key not in self._resources:
            with self._creating:
                if key not in self._resources:
                    self._resources[key] = create()
        return self._resources[key]

    def route(self, steps: list[Step], frame: Frame, results: list[int]) -> list[Step]:
        """Replace the steps of a new plan that use state which another process holds."""
        return steps

    def prepare(self, plan: Plan) -> None:
        """Group those steps, so that few messages serve a run."""

    def check(self) -> None:
        """Raise if a process has gone for which a blocked run may be waiting."""

    def scratch(self) -> Store:
        """Make a store whose variables start with these values, and which has no resources."""
        other = Store()
        with self.lock:
            other.lengths = self.lengths.copy()
            for key, cell in list(self.cells.items()):
                other.cells[key] = Cell(other, cell.op)
                other.cells[key].replace(cell.host, cell.device)
        return other

    def clear(self, containers: Any = None) -> None:
        """Empty the named containers, or everything."""

        def is_chosen(key: Any) -> bool:
            return containers is None or (isinstance(key, tuple) and key[0] in containers)

        with self._creating:
            released = [self._resources.pop(key) for key in list(self._resources) if is_chosen(key)]
        for resource in released:
            if hasattr(resource, "release"):
                resource.release()
        with self.lock:
            for key, cell in list(self.cells.items()):
                if is_chosen(key) and isinstance(key, tuple):
                    cell.replace(None, None)


def key_of(op: Operation) -> tuple[str, str]:
    return op._attrs.get("container", ""), op._attrs.get("shared_name") or op.name
