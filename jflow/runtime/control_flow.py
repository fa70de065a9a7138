"""How the interpreter drives conditionals and loops. Each nested block is a plan of its own."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.backends.cells import to_host
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.ir import primitives
from jflow.ir.blocks import Node
from jflow.ir.values import Kind, Value
from jflow.ops.control.array_values import ArraySpec, Elements
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution
    from jflow.runtime.planner import Planner

_FIRST_SLICE = 256
_SLICE_SECONDS = 0.05


class Case:
    def __init__(self, planner: Planner, node: Node) -> None:
        self._planner, self._node = planner, node
        self._plans: dict[int, Plan] = {}

    def __call__(self, cx: Execution, inputs: list[Array]) -> Sequence[Array]:
        node = self._node
        index = primitives.taken(inputs[0], len(node.blocks))
        if index not in self._plans:
            self._plans.setdefault(index, self._planner.nested(node, node.blocks[index]))
        results = self._plans[index].run(cx, inputs[1:])
        return primitives.case_outputs(node, index, list(map(to_host, results)))


class Loop:
    def __init__(self, planner: Planner, node: Node) -> None:
        self._planner, self._node = planner, node
        self._test, self._body = (planner.nested(node, block) for block in node.blocks)
        self._width = len(node.inputs)
        self._recorded = len(node.blocks[1].results) - self._width
        self._varies = False
        has_arrays = any(value.kind is Kind.TENSOR_ARRAY for value in node.inputs + node.captures)
        self._can_slice = not (node in planner.unpadded.host or self._recorded or has_arrays)

    def __call__(self, cx: Execution, inputs: list[Array]) -> Sequence[Array]:
        carry, captured = inputs[: self._width], inputs[self._width :]
        records: list[list[Array]] = [[] for _ in range(self._recorded)]
        start, trips, going = time.monotonic(), 0, self._holds(cx, inputs)
        if going:
            limit = _FIRST_SLICE if self._can_slice else None
            trips, going, carry = self._advance(cx, carry, captured, limit, records)
        # A long loop goes on in slices, which can be compiled and still heed Ctrl-C between them.
        # None is longer than the time that is left.
        length, made = _FIRST_SLICE, trips
        while going:
            pace, start = made / max(time.monotonic() - start, 1e-9), time.monotonic()
            limit = int(min(length, max(pace * (cx.deadline - start), 1)))
            node = self._slice.nodes[0]
            env = dict(zip(node.inputs + node.captures, [*carry, np.int64(limit), *captured]))
            self._slice.run(cx, env)
            outputs: list[Array] = [env[value] for value in node.outputs]
            carry, made, going = outputs[:-2], int(outputs[-2]), bool(outputs[-1])
            trips += made
            cx.check_cancelled()
            is_compiled = any(variant.program for variant in self._slice.variants.values())
            if is_compiled and time.monotonic() - start < _SLICE_SECONDS:
                length *= 2
        cx.reached(self._node.op.attrs["loop"], trips)
        histories = [Elements(ArraySpec(), record) for record in records]
        return [*map(to_host, carry), *histories, np.int32(trips & 0x7FFFFFFF)]

    def _advance(
        self,
        cx: Execution,
        carry: list[Array],
        captured: list[Array],
        limit: int | None,
        records: Sequence[list[Array]] = (),
    ) -> tuple[int, bool, list[Array]]:
        """Make up to `limit` trips of a loop whose condition holds, and say if it still does."""
        trips, going = 0, True
        while going and trips != limit:
            results = self._body.run(cx, carry + captured)
            if self._varies or not trips:
                self._note_shapes(cx, carry, results)
            carry = results[: self._width]
            for record, value in zip(records, results[self._width :]):
                record.append(to_host(value))
            trips += 1
            cx.check_cancelled()
            going = self._holds(cx, carry + captured)
        return trips, going, carry

    def _note_shapes(self, cx: Execution, lasts: list[Array], nexts: list[Array]) -> None:
        """Note the sizes of the variables that change shape, for a program that is to pad them."""
        for variable, last, new in zip(self._node.blocks[1].parameters, lasts, nexts):
            if last.shape != new.shape:
                self._varies = True
                for axis, sizes in enumerate(zip(last.shape or (), new.shape or ())):
                    cx.reached((variable.tensor, "axis", axis), max(sizes))

    def _holds(self, cx: Execution, feeds: list[Array]) -> bool:
        (condition,) = self._test.run(cx, feeds)
        if condition.shape != ():
            raise errors.invalid(f"needs a scalar condition, not one of shape {condition.shape}.")
        return bool(condition)

    @functools.cached_property
    def _slice(self) -> Segment:
        loop = self._node
        op = primitives.control_op(primitives.TRIPS, loop.op.source, loop.op.attrs, loop.blocks)
        firsts = [value.with_shape(value.shape) for value in loop.blocks[1].parameters]
        limit, made, going = (Value(np.dtype(name), ()) for name in ("int64", "int64", "bool"))
        outputs = (*loop.outputs[: self._width], made, going)
        node = loop._replace(op=op, inputs=(*firsts, limit), outputs=outputs, after=())
        return self._planner.alone(node, self._interpret_slice)

    def _interpret_slice(self, cx: Execution, inputs: list[Array]) -> Sequence[Array]:
        carry, (limit, *captured) = inputs[: self._width], inputs[self._width :]
        trips, going, carry = self._advance(cx, carry, captured, int(limit))
        return [*map(to_host, carry), np.int64(trips), np.bool_(going)]
