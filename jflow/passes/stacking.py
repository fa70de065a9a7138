"""Holding the like values of many trips as the rows of one array, without a node for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jflow.graph.context import Array, Context
from jflow.ir.blocks import Node
from jflow.ir.primitives import primitive
from jflow.ir.values import Value, constant

Emit = Callable[..., Value]
"""Adds a node: `emit(op, *inputs, like, **attributes)`."""

_FIRST_AXIS = constant(np.int32(0))


def _traced_row(cx: Context, rows: Array, index: Array, *, first: int, step: int) -> list[Array]:
    from jax import lax

    place = first + step * index
    return [lax.dynamic_index_in_dim(rows, place, 0, False, allow_negative_indices=False)]


@primitive("Row", lowerings={"xla": _traced_row}, peeks=True)
def ROW(cx: Context, rows: Array, index: Array, *, first: int, step: int) -> list[Array]:
    return [rows[first + step * index]]


@primitive("Rows", views=True)
def ROWS(cx: Context, rows: Array, *, first: int, count: int, step: int) -> list[Array]:
    low = min(first, first + step * (count - 1))
    return [rows[low : low + count][::step]]


@primitive("Stacked", flows=True)
def STACKED(cx: Context, history: Array) -> list[Array]:
    """Give the records of a traced loop whose trips are counted."""
    return [history.data]


@primitive("SplitToRows")
def SPLIT_TO_ROWS(cx: Context, x: Array, *, axis: int, count: int, keeps: bool) -> list[Array]:
    """Stack the results of an Unpack, or of a Split, which `keeps` its axis."""
    sizes = (count, x.shape[axis] // count)[: 1 + keeps]
    parts = x.reshape(*x.shape[:axis], *sizes, *x.shape[axis + 1 :])
    return [cx.xp.moveaxis(parts, axis, 0)]


@primitive("JoinRows")
def JOIN_ROWS(cx: Context, rows: Array, *, axis: int, keeps: bool) -> list[Array]:
    """Pack the rows, or concatenate them along an axis that they have, which `keeps` says."""
    moved = cx.xp.moveaxis(rows, 0, axis)
    if not keeps:
        return [moved]
    size = moved.shape[axis] * moved.shape[axis + 1]
    return [moved.reshape(*moved.shape[:axis], size, *moved.shape[axis + 2 :])]


def rows_like(value: Value, count: int) -> Value:
    return Value(value.dtype, (count, *value.shape))


class Stacks:
    """Knows which values are rows of which array."""

    def __init__(self) -> None:
        self._rows: dict[Value, tuple[Value, int]] = {}

    def add(self, stack: Value, rows: Sequence[Value]) -> None:
        self._rows.update((row, (stack, at)) for at, row in enumerate(rows))

    def add_parts(self, emit: Emit, node: Node) -> None:
        """Note the results of an Unpack or a Split, if that is what a node is."""
        keeps = node.op.type == "Split"
        if keeps or node.op.type == "Unpack":
            x, count = node.inputs[keeps], len(node.outputs)
            axis = node.inputs[0].constant if keeps else node.op.attrs["axis"]
            if axis is not None and node.outputs[0].shape is not None and x.shape:
                settings = {"axis": int(axis) % len(x.shape), "count": count, "keeps": keeps}
                like = rows_like(node.outputs[0], count)
                self.add(emit(SPLIT_TO_ROWS, x, like=like, **settings), node.outputs)

    def _stretches(self, values: Sequence[Value]) -> Iterator[tuple[Value | None, int, int, int]]:
        """Cut a list into runs of neighbouring rows: each one's stack, first row, step and count.

        Values that are no rows make runs without a stack, which count from the list's start.
        """
        places = [self._rows.get(value, (None, at)) for at, value in enumerate(values)]
        at = 0
        while at < len(places):
            (stack, first), count = places[at], 1
            step = -1 if places[at + 1 : at + 2] == [(stack, first - 1)] else 1
            while places[at + count : at + count + 1] == [(stack, first + step * count)]:
                count += 1
            yield stack, first, step, count
            at += count

    def find(self, emit: Emit, values: Sequence[Value]) -> tuple[Value, int, int]:
        """Give an array that has these values as rows, with the first row and the step."""
        (stack, first, step, _), *others = self._stretches(values)
        if stack is not None and not others:
            return stack, first, step
        return self._stacked(emit, values), 0, 1

    def _stacked(self, emit: Emit, values: Sequence[Value]) -> Value:
        if all(value.constant is not None for value in values):
            return constant(np.stack([value.constant for value in values]))
        parts = []
        for stack, first, step, count in self._stretches(values):
            like = rows_like(values[0], count)
            if stack is None:
                parts.append(emit("Pack", *values[first : first + count], like=like))
            else:
                parts.append(emit(ROWS, stack, like=like, first=first, count=count, step=step))
        like = rows_like(values[0], len(values))
        return parts[0] if len(parts) == 1 else emit("ConcatV2", *parts, _FIRST_AXIS, like=like)

    def joined(self, emit: Emit, node: Node) -> Value | None:
        """Compute a Pack, a ConcatV2 or an AddN from stacks, if those have most of its inputs."""
        keeps, result = node.op.type == "ConcatV2", node.outputs[0]
        if not (keeps or node.op.type in ("Pack", "AddN")) or len(node.inputs) > node.op.arity:
            return None
        values = node.inputs[: len(node.inputs) - keeps]
        is_alike = len({value.shape for value in values}) == 1 and result.shape is not None
        if (
            not is_alike
            or None in result.shape
            or 3 * len([*self._stretches(values)]) > len(values)
        ):
            return None
        if not any(value in self._rows for value in values):
            return None
        if node.op.type == "AddN":
            return emit("Sum", self._stacked(emit, values), _FIRST_AXIS, like=result)
        axis = node.inputs[-1].constant if keeps else node.op.attrs["axis"]
        if axis is None:
            return None
        settings = {"axis": int(axis) % len(result.shape), "keeps": keeps}
        return emit(JOIN_ROWS, self._stacked(emit, values), like=result, **settings)
