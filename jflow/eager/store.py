"""The state of eager execution, which lasts for as long as the Python objects that it is for."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from jflow.backends.cells import Cell
from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.runtime.store import Store

Resource = TypeVar("Resource")

_OWN, _NEW, _RESOURCE = "_state", "_unused_state", "_own_resource"


class Restoration(Protocol):
    """The restore of a checkpoint that has values for variables which do not exist yet."""

    def advance(self) -> None: ...


class EagerStore(Store):
    """Each op holds its own cell or resource, since names here are not unique."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = weakref.WeakValueDictionary()  # type: ignore[assignment]
        self.restorations = weakref.WeakValueDictionary[int, Restoration]()

    def note_new(self, variable: Operation) -> None:
        """Let restores see a new variable before its first use, by when it has found its owner."""
        if self.restorations:
            vars(variable)[_NEW] = vars(variable).pop(_OWN)

    def cell(self, variable: Operation) -> Cell:
        if _NEW in vars(variable):
            vars(variable)[_OWN] = vars(variable).pop(_NEW)
            oldest_first = list(self.restorations.values())
            self.restorations.clear()  # Each comes back if it still has values.
            for restoration in oldest_first:
                restoration.advance()
        if _OWN not in vars(variable):
            self.cells[id(variable)] = vars(variable).setdefault(_OWN, Cell(self, variable))
        return vars(variable)[_OWN]

    def counter(self, op: Operation, first_value: Callable[[Operation], Array]) -> Cell:
        with self.lock:
            if not (cell := self.cell(op)).initialized:
                cell.replace(np.array(first_value(op)), None)
            return cell

    def take_counter(self, op: Operation) -> Cell:
        return vars(op).pop(_OWN)

    def resource(self, op: Operation, create: Callable[[], Resource]) -> Resource:
        if op._attrs.get("shared_name"):
            return super().resource(op, create)
        with self._creating:
            if _RESOURCE not in vars(op):
                vars(op)[_RESOURCE] = create()
        return vars(op)[_RESOURCE]
