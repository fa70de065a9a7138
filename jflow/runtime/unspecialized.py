"""Running a segment in NumPy at shapes for which it has no code of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.backends import costs
from jflow.backends.numpy import codegen
from jflow.graph import collector
from jflow.graph.context import Array, Context
from jflow.ir.evaluator import evaluate
from jflow.passes.specialization import is_checked
from jflow.platform import subnormals
from jflow.platform.interrupts import Deferral
from jflow.runtime.signatures import Signature

if TYPE_CHECKING:
    from jflow.runtime.segment import Segment

# The evaluator serves this many runs. Later ones share code made for what all have in common.
_EVALUATED_RUNS = 3

_evaluate = subnormals.flushed(evaluate)


class Unspecialized:
    """Serves one segment, for as long as its variables keep their shapes.

    Attributes:
      payback: after how many runs at one set of shapes code for them alone has paid for itself.
    """

    def __init__(self, variable_shapes: str) -> None:
        self.variable_shapes = variable_shapes
        self.payback = 1
        self._runs = 0
        self._shared: tuple[Signature, codegen.Function | None] | None = None

    def run(self, segment: Segment, cx: Context, inputs: Sequence[Array]) -> list[Array]:
        self._runs += 1
        if self._shared is None:
            self._shared = Signature.of(inputs, segment.concrete), None
            # A kernel's first run may import a library, which a signal must not leave half done.
            with Deferral(), collector.paused():
                return _evaluate(cx, segment.block, dict(zip(segment.parameters, inputs)))
        signature, function = self._shared
        if not signature.covers(inputs):
            signature, function = signature.relaxed(inputs), None
        if function is None and self._runs > _EVALUATED_RUNS:
            block = segment.specialized(signature)
            function = codegen.generate(block)
            lost = costs.CHECKING * (1 + sum(not is_checked(node) for node in block.nodes))
            self.payback = round(costs.SPECIALIZING * len(block.nodes) / lost)
        self._shared = signature, function
        if function is not None:
            return function(cx, inputs)
        return _evaluate(cx, segment.optimized, dict(zip(segment.parameters, inputs)))
