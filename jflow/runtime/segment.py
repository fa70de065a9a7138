"""Segments: runs of traceable steps, each interpreted until compiling it has paid for itself."""

from __future__ import annotations

import functools
import itertools
import math
import threading
import time
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.graph import collector, errors
from jflow.graph.context import DEAD, Array, Untraceable, is_concrete
from jflow.ops.control.array_values import ArrayValue
from jflow.platform import interrupts, subnormals
from jflow.platform.interrupts import Deferral
from jflow.runtime import costs, forks, staging
from jflow.runtime.evaluator import evaluate, with_spent_slots
from jflow.runtime.shortcut import Shortcut
from jflow.runtime.steps import Step
from jflow.runtime.store import Store, as_numpy

if TYPE_CHECKING:
    from jflow.runtime.program import Program

_MAX_VARIANTS = 128

# While a segment may yet compile as a whole, its parts wait this many times longer than usual.
_PATIENCE = 5
_HOPEFUL_VARIANTS = 3
_RESTLESS_VARIANTS = 16

_clock = itertools.count()


class CompilationWarning(RuntimeWarning):
    """Steps that should have compiled did not, through a fault in jflow or XLA."""


class Frame:
    """The slots of a plan: `values` has the constants, and `flows` are those of TensorArrays."""

    def __init__(self, store: Store, is_nested: bool) -> None:
        self.store = store
        self.is_nested = is_nested
        self.values: list[Array] = []
        self.tensors: list[Any] = []
        self.flows: set[int] = set()


def to_host(value: Any) -> Any:
    """Bring a value that compiled code may have left on the device to the interpreter."""
    if is_concrete(value):
        return value
    if isinstance(value, ArrayValue):
        return value.on_host()
    return as_numpy(value) if hasattr(value, "sharding") else value


class Part:
    """Consecutive steps of a plan. This base class runs them on the host, with every check."""

    def __init__(self, frame: Frame, steps: list[Step], live: Collection[int]) -> None:
        made = {slot for step in steps for slot in step.outputs}
        used = dict.fromkeys(slot for step in steps for slot in step.inputs if slot not in made)
        self.frame = frame
        self.steps = [step for step in steps if type(step) is not Step]
        self.inputs = [slot for slot in used if frame.values[slot] is None]
        self.constants = [slot for slot in used if frame.values[slot] is not None]
        self.outputs = sorted(made.intersection(live))
        self.live = {*self.outputs, *(slot for slot in used if slot in live)}
        self.ordered = with_spent_slots(self.steps, self.live)
        # A loop's or a branch's writes are noted by its own parts, once they happen.
        self._writes = any(step.writes and not step.composite for step in steps)

    def run(self, cx: Any, values: list[Array]) -> None:
        if self._writes:
            cx.has_written = True
        for slot in self.inputs:
            if type(values[slot]) is not np.ndarray:
                values[slot] = to_host(values[slot])
        evaluate(cx, self.ordered, values)


def divide(
    frame: Frame, steps: Sequence[Step], live: Collection[int], on_host: Callable[[Step], object]
) -> list[Part]:
    """Cut steps into host parts and segments, which leave the slots `live` filled."""
    parts: list[Part] = []
    needed = set(live)
    for number, stage in reversed(list(enumerate(staging.stages(steps, on_host)))):
        is_traced = number % 2 and any(step.size for step in stage)
        part = (Segment if is_traced else Part)(frame, stage, needed)
        needed.update(part.inputs, part.constants)
        if part.steps:
            parts.append(part)
    return parts[::-1]


class Variant:
    """A segment at one set of input shapes and concrete values.

    Attributes:
      saving: the seconds that compiling would save on each run.
      saved: what it would have saved so far.
      price: the seconds that compiling takes.
      share: how much of that it must have saved before it is compiled.
      refusal: why it cannot be compiled, once that is known.
    """

    def __init__(self, price: float, share: float) -> None:
        self.shortcut: Shortcut | None = None
        self.program: Program | None = None
        self.refusal: str | None = None
        self.saving = self.saved = 0.0
        self.price, self.share = price, share
        self.last_use = 0

    def owed(self, placement: Any, patience: int = 1) -> float:
        """Give the seconds that are still to be saved before compiling."""
        price = self.price + (0 if placement.has_started else costs.START_UP)
        return price * (self.share if patience == 1 else patience) - self.saved


class Segment(Part):
    """Steps whose shapes all follow from the segment's inputs, so that they can be one program."""

    def __init__(self, frame: Frame, steps: list[Step], live: Collection[int]) -> None:
        super().__init__(frame, steps, live)
        self.concrete = {slot for step in steps for slot in step.concrete}
        self.keyed = [slot for slot in self.inputs if slot in self.concrete]
        self.flows = [slot for slot in self.inputs if slot in frame.flows]
        self.written = list(dict.fromkeys(c for s in steps for c in (*s.writes, *s.counters)))
        self.cells = list(dict.fromkeys([*self.written, *(c for s in steps for c in s.reads)]))
        self.size = sum(step.size for step in steps)
        self.is_composite = any(step.composite for step in steps)
        self.variants: dict[Any, Variant] = {}
        self.call_cost = costs.call(len(self.inputs + self.outputs + self.cells + self.written))
        self.with_markers = steps
        self._set_apart: set[Step] = {step for step in steps if step.composite}
        self._locks = any(step.writes for step in steps)
        self._spent = [slot for slot in self.inputs if slot not in self.live]
        self._layout = (-1, "")
        self._compiling = threading.RLock()

    @functools.cached_property
    def parts(self) -> list[Part]:
        """The interpreter drives control flow, and the steps between are segments of their own."""
        return divide(self.frame, self.with_markers, self.live, self._set_apart.__contains__)

    def run(self, cx: Any, values: list[Array]) -> None:
        key = self.signature(values)
        variant = self.variants.get(key) or self._add_variant(cx, key, values)
        variant.last_use = next(_clock)
        if variant.program is None and cx.wants_compiled(variant):
            with cx.untimed(), Deferral(lambda: cx.has_written):
                self._compile(cx, variant, values)
        program = variant.program
        if program is None or forks.is_xla_lost or program.longest_loops > cx.uninterrupted:
            self._interpret(cx, variant, values)
        elif self._run_program(cx, program, values):
            cx.saved += self.call_cost
            for slot in self._spent:
                values[slot] = None
        else:
            # A check failed, and nothing was written. The interpreter raises the exact error,
            # unless a loop merely went on for longer than the program allows.
            self._interpret(cx, variant, values)
            variant.program, variant.saved = None, 0.0
            if not program.is_outgrown():
                variant.refusal = "a check fails in compiled code and passes in the interpreter"

    def _run_program(self, cx: Any, program: Program, values: list[Array]) -> bool:
        if self._locks:
            cx.has_written = True
        if not program.longest_loops:
            return program.run(values)
        start = time.monotonic()
        has_passed = program.run(values)
        # The estimate can be far too low for an op such as `svd`.
        end = time.monotonic()
        program.longest_loops = max(program.longest_loops, (end - start) / costs.MARGIN)
        if end > cx.deadline:
            cx.check_cancelled()
        return has_passed

    @property
    def share(self) -> float:
        is_steady = len(self.variants) < _HOPEFUL_VARIANTS and not self.frame.is_nested
        return costs.TRAINING_SHARE if self._locks and is_steady else 1.0

    def price(self, ops: int) -> float:
        return costs.compiling(ops, len(self.written))

    def signature(self, values: list[Array]) -> tuple[Any, ...]:
        store = self.frame.store
        if self._layout[0] != store.layout:
            # A string, since that remembers its hash.
            self._layout = (store.layout, str([cell.shape for cell in self.cells]))
        key = [values[slot].shape for slot in self.inputs]
        for slot in self.keyed:
            key.append(values[slot] is DEAD or np.asarray(values[slot]).tobytes())
        for slot in self.flows:
            key.append(isinstance(values[slot], ArrayValue) and values[slot].signature())
        return self._layout[1], *key

    def _add_variant(self, cx: Any, key: Any, values: list[Array]) -> Variant:
        if len(self.variants) >= _MAX_VARIANTS:
            by_age = sorted(self.variants.copy().items(), key=lambda item: item[1].last_use)
            self.variants = dict(by_age[_MAX_VARIANTS // 4 :])
        if self.keyed and len(self.variants) == _RESTLESS_VARIANTS:
            self._isolate_restless_steps()
        variant = Variant(self.price(self.size), self.share)
        if cx.engine.tier == "auto" and cx.placement.is_urgent(self, values):
            variant.saved = math.inf
        return self.variants.setdefault(key, variant)

    def _isolate_restless_steps(self) -> None:
        """Keep a value that changes on each run, like the `i` of `x[i : i + n]`, from the rest.

        The steps that need it concrete go to the host, so that the others see shapes that repeat.
        """
        keys, start = list(self.variants), 1 + len(self.inputs)
        if len({key[:start] for key in keys}) > _HOPEFUL_VARIANTS:
            return
        places = enumerate(self.keyed, start)
        restless = {
            slot for at, slot in places if len({key[at] for key in keys}) > _HOPEFUL_VARIANTS
        }
        found = set()
        for step in self.steps:
            if not restless.isdisjoint(step.concrete):
                found.add(step)
                restless.update(step.outputs if step.folds else ())
        self._set_apart = self._set_apart | found
        vars(self).pop("parts", None)

    def _compile(self, cx: Any, variant: Variant, values: list[Array]) -> None:
        if forks.is_xla_lost:
            variant.refusal = forks.REASON
            return
        with Deferral():  # Not even a second Ctrl-C may leave JAX half imported.
            from jflow.runtime.program import Program

        with self._compiling:
            if variant.program is not None or variant.refusal:
                return
            with Deferral():
                layout = cx.placement.layout(self, values)
            try:
                program = Program(self, values, layout)
                if not cx.has_written:
                    interrupts.deliver_overdue()
                variant.program = program.compile()
                cx.placement.has_started = True
            except (Untraceable, errors.OpError) as refusal:
                variant.refusal = str(refusal.args[0]).partition("\n")[0]
            except RecursionError:
                variant.refusal = "its branches or loops are nested too deeply to trace"
            except Exception as error:
                variant.refusal = f"{type(error).__name__}: {error}"
                message = f"jflow runs '{self.steps[-1].op.name}' in NumPy, after {variant.refusal}"
                warnings.warn(message, CompilationWarning, stacklevel=1)

    def _interpret(self, cx: Any, variant: Variant, values: list[Array]) -> None:
        for slot in self.inputs:
            if type(values[slot]) is not np.ndarray:
                values[slot] = to_host(values[slot])
        if self._set_apart:
            self._run_parts(cx, variant, values)
            return
        store = self.frame.store
        if self._locks:
            with Deferral(), store.lock:
                cx.has_written = True
                copied = store.copied_bytes
                self._run_steps(cx, variant, values)
                variant.saved += (store.copied_bytes - copied) * costs.SECONDS_PER_COPIED_BYTE
        else:
            self._run_steps(cx, variant, values)
        cx.saved += variant.saving + self.call_cost + costs.ENTRY
        if variant.saving > 0:
            variant.saved += variant.saving

    def _run_parts(self, cx: Any, variant: Variant, values: list[Array]) -> None:
        before, patience = cx.saved, cx.patience
        if len(self.variants) <= _HOPEFUL_VARIANTS and not variant.refusal:
            cx.patience = _PATIENCE
        try:
            for part in self.parts:
                part.run(cx, values)
        finally:
            cx.patience = patience
        variant.saving = cx.saved - before - self.call_cost
        variant.saved += max(variant.saving, 0.0)

    @subnormals.flushed
    def _run_steps(self, cx: Any, variant: Variant, values: list[Array]) -> None:
        if variant.shortcut is not None:
            variant.shortcut.run(cx, values)
            return
        shortcut = Shortcut([*self.constants, *self.keyed], self.live)
        savings = []

        def observe(step: Step, inputs: list[Array], outputs: Sequence[Array]) -> None:
            if shortcut.observe(step, inputs, outputs) and step.size:
                savings.append(costs.saving(step, cx, inputs, outputs))

        # A kernel's first run may import a library, which a signal must not leave half done.
        with Deferral(), collector.paused():
            evaluate(cx, self.ordered, values, observe)
            shortcut.finish()
        variant.saving = sum(savings) - self.call_cost
        variant.price = self.price(len(savings))
        variant.shortcut = shortcut
