"""Running a segment in NumPy at shapes for which it has no code of its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.backends import costs
from jflow.backends.numpy import codegen
from jflow.graph import collector
from jflow.graph.context import Array, Context
from jflow.ir.blocks import Block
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
        self._common: _Common | None = None

    def run(
        self, segment: Segment, cx: Context, inputs: Sequence[Array], is_repeat: bool
    ) -> list[Array]:
        """`is_repeat` says that inputs with these shapes have passed the shape rules before."""
        self._runs += 1
        common = self._common
        if common is None:
            self._common = _Common(Signature.of(inputs, segment.concrete))
            # A kernel's first run may import a library, which a signal must not leave half done.
            with Deferral(), collector.paused():
                return _evaluate(cx, segment.block, dict(zip(segment.parameters, inputs)))
        if not common.signature.covers(inputs):
            common = self._common = _Common(common.signature.relaxed(inputs))
        if self._runs <= _EVALUATED_RUNS:
            return _evaluate(cx, segment.optimized, dict(zip(segment.parameters, inputs)))
        if common.block is None:
            common.block = block = segment.specialized(common.signature)
            lost = costs.UNKNOWN_SHAPE * (1 + sum(not is_checked(node) for node in block.nodes))
            self.payback = round(costs.SPECIALIZING * len(block.nodes) / lost)
        if is_repeat not in common.functions:
            common.functions[is_repeat] = codegen.generate(common.block, trusts=is_repeat)
        return common.functions[is_repeat](cx, inputs)


@dataclasses.dataclass
class _Common:
    """What all runs so far have in common, and the code for that without and with trust."""

    signature: Signature
    block: Block | None = None
    functions: dict[bool, codegen.Function] = dataclasses.field(default_factory=dict)
