"""What compiling costs and what it saves, in seconds.

These are estimates from the graph and never from a clock: the tiers agree only to rounding, so a
seeded program gives the same bits each time only if it changes tier at the same step each time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from jflow.graph import registry
from jflow.graph.context import Array
from jflow.graph.shape_rules import Shape, is_known
from jflow.ir.blocks import Block
from jflow.ir.op import Op
from jflow.ir.values import Value

_SAVED_PER_OP = 1.2e-6
_SAVED_PER_ELEMENT = 0.15e-9
SAVED_PER_FLOP = 0.35e-11
_SAVED_PER_PATCH_ELEMENT = 0.25e-9
_LOST_PER_ROW = 1e-9
_LOST_PER_PIXEL_ELEMENT = 0.7e-9
_MOST_PIXEL_CHANNELS = 4
_PASSES_PER_UPDATE = 4
_CALL = 90e-6
_CALL_PER_ARRAY = 0.4e-6
_COMPILE = 0.1
_COMPILE_PER_OP = 4e-3

START_UP = 0.5
"""Importing JAX and starting its backend, which a session's first compile also pays for."""

SECONDS_PER_COPIED_BYTE = 2e-10

SECONDS_PER_DOWNLOADED_BYTE = 4e-10
"""From an accelerator into new pages of the host."""

APPRAISING = 0.02
"""How much of its price a long block saves before a closer look at that price is worth while."""

OVERLAP = 0.25
"""How much of its price a program saves, as a rule, in the interpreted runs beside its compile."""

PADDED_PRICE = 1.3
"""What a program that pads takes to compile, beside one for exact shapes."""

COMPILED_TIME = 1.0
"""What a compiled run takes, beside the time that it saves. Padding adds to that in proportion."""

ENTRY = 5e-6
"""The interpreter's time to enter a segment, which a loop that it drives pays on each trip."""

SESSION_RUN = 60e-6
"""The time that a session takes around the plan of a step."""

WORTHWHILE = 0.03
"""The least share of a step's time for which to compile a loop over several steps."""

ACCELERATION = 20
"""How many times sooner than a CPU an accelerator ends a step."""

STEADY_SHARE = 0.6
"""How much of its price a run whose shapes hold must have earned. One that has run n times usually
has more than as many to go, where the rest are taken to have n."""

LIKELY_RUNS, EARLY_SHARE = 200, 0.25
"""A step that has run a few dozen times with one set of shapes is likely to have so many runs. A
compile that these repay waits only for that share, which spares a step that is merely tried."""

UNKNOWN_SHAPE = 3e-6
"""The time that NumPy code loses on an op whose shapes it does not know in advance."""

SPECIALIZING = 25e-6
"""The time to specialize one op for new shapes, and to generate its NumPy code."""

MARGIN = 4
"""How many times its estimate a compiled loop may take, on a slow machine."""


def saving(
    op: Op, inputs: Sequence[Array | Value], outputs: Sequence[Array | Value], on_cpu: bool = True
) -> float:
    """Estimate how much sooner one run of an op ends when it is compiled, from shapes alone."""
    traits = op.definition
    if not op.size:
        return 0.0
    touched = outputs if traits.peeks or traits.flops or op.composite else [*inputs, *outputs]
    if traits.views or traits.assigns or (op.type == "Select" and inputs[0].shape == ()):
        touched = ()  # NumPy copies nothing, where XLA does.
    shapes: list[Shape] = [getattr(value, "shape", None) for value in touched]
    elements = sum([math.prod(shape) for shape in shapes if is_known(shape)])
    if traits.bounded:
        return _SAVED_PER_OP - elements * _LOST_PER_ROW
    if (
        traits.loops_pixels
        and on_cpu
        and is_known(shape := outputs[0].shape)
        and shape[-1] <= _MOST_PIXEL_CHANNELS
    ):
        return _SAVED_PER_OP - elements * _LOST_PER_PIXEL_ELEMENT
    passes = 1 + _PASSES_PER_UPDATE * (len(op.writes) + len(op.counters))
    seconds = passes * (_SAVED_PER_OP + elements * _SAVED_PER_ELEMENT)
    arithmetic = flops(op, inputs, outputs)
    if arithmetic and traits.convolves:
        # What each channel of the result takes beyond the inputs, NumPy copies out as patches.
        taken = arithmetic / (2 * (inputs[-1] if traits.sums_batch else outputs[0]).shape[-1])
        patches = max(taken - max(math.prod(value.shape) for value in inputs), 0)
        seconds += patches * _SAVED_PER_PATCH_ELEMENT
    return seconds + arithmetic * SAVED_PER_FLOP + _CALL * traits.jax_only


def flops(op: Op, inputs: Sequence[Array | Value], outputs: Sequence[Array | Value]) -> float:
    given = [*inputs, *outputs]
    if op.definition.flops is None or not all(is_known(value.shape) for value in given):
        return 0.0
    given = [value.stand_in() if isinstance(value, Value) else value for value in given]
    rule = registry.bind(op.definition.flops, op.source, op.attrs)
    return rule(*op.arguments(given[: len(inputs)]), given[len(inputs) :])


def entering(block: Block) -> float:
    """Estimate the time to enter and leave the program of a block."""
    written = len(block.writes) + 2 * len(block.counters)
    arrays = len(block.parameters) + len(block.results) + len(block.reads) + written
    return _CALL + _CALL_PER_ARRAY * arrays


def compiling(ops: int, written: int) -> float:
    """Estimate the time to compile so many ops, which change so many variables."""
    return _COMPILE + _COMPILE_PER_OP * (ops + _PASSES_PER_UPDATE * written)
