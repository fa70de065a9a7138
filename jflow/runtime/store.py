"""The state that outlasts a run: variables, random counters, queues, tables and iterators."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.backends.cells import Cell, Memory
from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.ir.blocks import Block

if TYPE_CHECKING:
    from jflow.runtime.plan import Plan


class Store(Memory):
    """Cells and resources, by container and shared name."""

    def __init__(self) -> None:
        super().__init__()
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

    def route(self, block: Block) -> Block:
        """Replace the nodes that use state which another process holds."""
        return block

    def prepare(self, plan: Plan) -> None:
        """Group those nodes, so that few messages serve a run."""

    def scratch(self) -> Store:
        """Make a store whose variables start with these values, and which has no resources."""
        other = Store()
        other.may_donate = False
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
