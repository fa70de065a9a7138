"""Deciding over which mesh axes each variable is sharded."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from jflow.distributed.annotations import as_axes
from jflow.graph import shape_rules
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.shapes import show
from jflow.ir.primitives import DATA, Axes, annotated

MODEL = "model"

# Gathering a variable with fewer elements costs more than its copies do.
_LEAST_SHARDED = 1024
_LISTED_NAMES = 6


class Shardings:
    """The first of these decides: `shard`, a rule, a slot's variable, a partitioner, FSDP.

    Attributes:
      spread: variables to shard as FSDP would.
    """

    def __init__(self, graph: Graph, sizes: Mapping[str, int], rules: Any, fsdp: bool) -> None:
        self._graph, self._sizes, self._fsdp = graph, sizes, fsdp
        self._rules = {pattern: as_axes(axes) for pattern, axes in rules.items()}
        self._seen: Any = None
        self._partitions: dict[Operation, Any] = {}
        self.variables: dict[str, Operation] = {}
        self.spread: set[Operation] = set()
        for pattern, axes in self._rules.items():
            self.check_axes(axes, f"The rule '{pattern}'")
        if fsdp:
            self.check_axes(((DATA,),), "fsdp")

    def refresh(self) -> None:
        """Take in what has been added to the graph, and check it."""
        graph = self._graph
        state = graph.version, graph._edits
        if state == self._seen:
            return
        ops = graph.get_operations()
        self.variables = {op.name: op for op in ops if op.type in VARIABLE_OPS}
        listed = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        parts = (v for v in listed if getattr(v, "_save_slice_info", None))
        self._partitions = {part.op: part._save_slice_info for part in parts}
        for op in ops:
            if axes := annotated(op):
                self.check_axes(axes, f"'{op.name}'")
        self._check_rules()
        for op in self.variables.values():
            self.axes(op)
        self._seen = state

    def check_axes(self, axes: Axes, subject: str) -> None:
        for name in (name for entry in axes for name in entry):
            if name not in self._sizes:
                raise ValueError(
                    f"{subject} needs the axis '{name}', but the mesh is {describe(self._sizes)}. "
                    "Use one of those axes, or add this one to the mesh."
                )

    def _check_rules(self) -> None:
        # A program may have other sessions, such as one for its input, with no variables at all.
        names = [*self.variables, *(part.full_name for part in self._partitions.values())]
        for pattern in self._rules if names else ():
            if not any(re.fullmatch(pattern, name) for name in names):
                largest = sorted(self.variables.values(), key=whole_bytes, reverse=True)
                raise ValueError(
                    f"The rule '{pattern}' matches none of the {len(largest)} variables. It must "
                    "match a whole name, without ':0'. The largest are "
                    f"{', '.join(op.name for op in largest[:_LISTED_NAMES])}."
                )

    def axes(self, op: Operation) -> Axes:
        """Give the axes of a variable. Other state, and what has no fixed shape, is whole."""
        if (shape := fixed_shape(op)) is None:
            return ()
        if (asked := annotated(op)) is not None:
            return self._checked(op, shape, asked)
        if (ruled := self._by_rule(op, shape)) is not None:
            return ruled
        if (primary := self.primary(op)) is not op:
            return self.axes(primary)
        axes: list[tuple[str, ...]] = [()] * len(shape)
        if op in self._partitions and MODEL in self._sizes:
            self._split(axes, shape, MODEL)
        if (self._fsdp and math.prod(shape) >= _LEAST_SHARDED) or op in self.spread:
            self._split(axes, shape, DATA)
        return tuple(axes) if any(axes) else ()

    def primary(self, op: Operation) -> Operation:
        """Find the variable of which `op` is a slot, or else `op` itself."""
        for group in op._attrs.get("_class", ()):
            other = self.variables.get(group.removeprefix("loc:@"))
            if other is not None and other._id < op._id and fixed_shape(other) == fixed_shape(op):
                return other
        return op

    def _by_rule(self, op: Operation, shape: Any) -> Axes | None:
        names = [op.name]
        if op in self._partitions:
            names.append(self._partitions[op].full_name)
        for pattern, axes in self._rules.items():
            if any(re.fullmatch(pattern, name) for name in names):
                return self._checked(op, shape, axes)
        return None

    def _checked(self, op: Operation, shape: tuple[int, ...], axes: Axes) -> Axes:
        subject = f"Cannot shard '{op.name}' {show(shape)}"
        if len(axes) > len(shape):
            raise ValueError(
                f"{subject} by {len(axes)} axes. Give at most one for each dimension, "
                "or narrow the rule."
            )
        for size, names in zip(shape, axes):
            if size % (count := self.count(names)):
                raise ValueError(
                    f"{subject}: {size} does not divide among the {count} devices of "
                    f"'{'+'.join(names)}'. Pad it to {size + -size % count}, or shard another "
                    "dimension."
                )
        return axes

    def _split(self, axes: list[tuple[str, ...]], shape: tuple[int, ...], name: str) -> None:
        """Add an axis to the first dimension that it divides, so that a table goes by rows."""
        for dimension, size in enumerate(shape):
            if size % self.count((*axes[dimension], name)) == 0:
                axes[dimension] += (name,)
                return

    def count(self, names: Any) -> int:
        return math.prod(self._sizes[name] for name in names)

    def bytes_on_a_device(self, op: Operation) -> int:
        return whole_bytes(op) // self.count(name for entry in self.axes(op) for name in entry)


def fixed_shape(op: Operation) -> Any:
    if op.type not in VARIABLE_OPS or op._attrs["dtype"].name == "string":
        return None
    shape = op._attrs["shape"]
    return tuple(shape) if shape_rules.is_known(shape) else None


def whole_bytes(op: Operation) -> int:
    shape = fixed_shape(op)
    return 0 if shape is None else math.prod(shape) * op._attrs["dtype"].size


def describe(sizes: Mapping[str, int]) -> str:
    return ",".join(f"{name}={size}" for name, size in sizes.items())
