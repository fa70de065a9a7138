"""What compiling costs and what it saves, in seconds.

These are estimates from the graph and never from a clock: the tiers agree only to rounding, so a
seeded program gives the same bits each time only if it changes tier at the same step each time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from jflow.graph import registry
from jflow.graph.context import Array
from jflow.runtime.steps import KernelStep, Step

_SAVED_PER_OP = 1.2e-6
_SAVED_PER_ELEMENT = 0.35e-9
SAVED_PER_FLOP = 0.8e-11
_PASSES_PER_UPDATE = 4
_CALL = 90e-6
_CALL_PER_ARRAY = 0.4e-6
_COMPILE = 0.1
_COMPILE_PER_OP = 5e-3
_COPY_NOTHING = ("Slice", "StridedSlice", "ReverseV2", "Assign", "AssignVariableOp")

START_UP = 0.5
"""Importing JAX and starting its backend, which a session's first compile also pays for."""

SECONDS_PER_COPIED_BYTE = 2e-10

ENTRY = 5e-6
"""The interpreter's time to enter a segment, which a loop that it drives pays on each trip."""

TRAINING_SHARE = 0.25
"""How much of its price a training step must have earned. One that has run n times at the same
shapes usually has several times n runs to go, where anything else is taken to have n."""

MARGIN = 4
"""How many times its estimate a compiled loop may take, on a slow machine."""


def saving(step: Step, cx: Any, inputs: list[Array], outputs: Sequence[Array]) -> float:
    """Estimate how much sooner one run of a step ends when it is compiled."""
    if not isinstance(step, KernelStep):
        return 0.0
    kernel = step.kernel
    touched = outputs if kernel.peeks or kernel.flops or step.composite else [*inputs, *outputs]
    if _copies_nothing(step.op.type, inputs):
        touched = ()
    elements = sum(math.prod(getattr(value, "shape", None) or ()) for value in touched)
    passes = 1 + _PASSES_PER_UPDATE * (len(step.writes) + len(step.counters))
    seconds = passes * (_SAVED_PER_OP + elements * _SAVED_PER_ELEMENT)
    if kernel.flops is not None:
        flops = registry.bind(kernel.flops, step.op)(*step.arguments(cx, inputs), outputs)
        seconds += flops * SAVED_PER_FLOP
    return seconds + _CALL * kernel.jax_only


def _copies_nothing(op_type: str, inputs: list[Array]) -> bool:
    """Say whether NumPy copies nothing, as for an image's crop and flip, where XLA does."""
    is_choice = op_type == "Select" and inputs[0].shape == ()
    return is_choice or op_type in _COPY_NOTHING


def call(arrays: int) -> float:
    """Estimate the time to enter and leave a program that takes and gives this many arrays."""
    return _CALL + _CALL_PER_ARRAY * arrays


def compiling(ops: int, written: int) -> float:
    """Estimate the time to compile so many ops, which change so many variables."""
    return _COMPILE + _COMPILE_PER_OP * (ops + _PASSES_PER_UPDATE * written)
