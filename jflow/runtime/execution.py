"""The context of a kernel in the interpreter: one call of `Session.run`."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from jflow.backends import costs
from jflow.backends.cells import Cell, to_host
from jflow.graph import errors
from jflow.graph.context import DEAD, Array, Context
from jflow.graph.operation import Operation
from jflow.graph.precision import FLOAT32
from jflow.graph.regions import Region
from jflow.graph.subgraph import Item
from jflow.graph.tensor import Tensor
from jflow.ir.blocks import Block
from jflow.ir.lowering import lower
from jflow.ir.op import Op
from jflow.ir.values import LONGEST_SHAPE, Value
from jflow.passes import pipeline
from jflow.passes.target import Target
from jflow.platform import interrupts, subnormals
from jflow.runtime import forks, profile, stalls
from jflow.runtime.candidates import Candidate
from jflow.runtime.placement import Placement
from jflow.runtime.plan import Plan
from jflow.runtime.planner import make_plan
from jflow.runtime.store import Store

TIERS = ("auto", "compile", "interpret")

# How often a blocked thread looks for a timeout, a closed session or Ctrl-C.
_POLL_SECONDS = 0.05

_jitted: weakref.WeakKeyDictionary[Op, Callable[..., Any]] = weakref.WeakKeyDictionary()


class Engine:
    """What the runs of one session share. `disabled` names passes to leave out."""

    def __init__(
        self,
        store: Store,
        placement: Placement,
        tier: str | None = None,
        disabled: Collection[str] = (),
        precision: str = FLOAT32,
    ) -> None:
        disabled = pipeline.disabled_by_environment().union(disabled)
        self.target = Target(has_mesh=placement.has_mesh, precision=precision, disabled=disabled)
        self.store = store
        self.placement = placement
        self.closed = False
        self.tier = tier or os.environ.get("JFLOW_TIER") or "auto"
        if self.tier not in TIERS:
            raise ValueError(f"JFLOW_TIER is {self.tier!r}. Set it to one of {', '.join(TIERS)}.")

    def lower(
        self,
        feeds: Sequence[Tensor],
        fetches: Sequence[Tensor],
        targets: Sequence[Operation] = (),
        done: Collection[Item] = (),
    ) -> Block:
        """Give the block of a run, after the passes that every plan gets."""
        block = lower(self.store, feeds, fetches, targets, done=done)
        if self.target.observe is not None:
            self.target.observe(pipeline.LOWER, block)
        target = dataclasses.replace(self.target, fetches=set(fetches))
        return pipeline.run(pipeline.PLAN, block, target)

    def lower_function(
        self, region: Region | None, parameters: Sequence[Tensor], results: Sequence[Tensor]
    ) -> Block:
        """Give the block of a function of the input pipeline, which keeps all its bits."""
        block = lower(self.store, parameters, results, region=region)
        target = dataclasses.replace(self.target, precision=FLOAT32)
        return pipeline.run(pipeline.PLAN, block, target)

    def plan_run(self, block: Block) -> Plan:
        """Plan a block that is no part of another, and lay it out on the devices."""
        plan = self.plan(self.placement.rewrite(block))
        self.placement.prepare(plan)
        self.store.prepare(plan)
        return plan

    def plan(self, block: Block) -> Plan:
        return make_plan(self.store, self.target, self.store.route(block))


class Execution(Context):
    """One run.

    Attributes:
      saved: the seconds that compiling everything run so far would have saved.
      markup: how many times over a segment must earn its compiling.
      has_written: whether the run has begun to change variables.
      uninterrupted: the most seconds, by their estimate, that one program's loops may take.
    """

    saved = 0.0
    markup = 1
    has_written = False
    uninterrupted = math.inf

    def __init__(self, engine: Engine, timeout: float | None = None) -> None:
        self.engine = engine
        if engine.placement.uploads_ahead:
            self.peeks = {}
        if timeout is not None:
            self.deadline = time.monotonic() + timeout
            self.uninterrupted = timeout / costs.MARGIN

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        """Leave a compile out of the timeout, which was chosen for a step that has none."""
        start = time.monotonic()
        yield
        self.deadline += time.monotonic() - start

    @property
    def placement(self) -> Placement:
        return self.engine.placement

    def ref(self, cell: Cell) -> Cell:
        return cell

    @subnormals.kept
    def jit(self, op: Op) -> Callable[..., Any]:
        """Give a form of an op that has only a JAX kernel, which takes and gives NumPy arrays."""
        if forks.is_xla_lost:
            problem = f"needs XLA, but {forks.REASON}.\nStart processes with the 'spawn' method."
            raise errors.FailedPreconditionError(None, None, problem)
        if op not in _jitted:
            from jflow.backends.xla import single_op

            _jitted[op] = single_op.on_numpy(op)
        return _jitted[op]

    def wants_compiled(self, candidate: Candidate) -> bool:
        tier = self.engine.tier
        if tier == "auto" and candidate.saved >= candidate.price * costs.EARLY_SHARE:
            return candidate.owed(self.placement, self.markup) <= 0 and not candidate.refusal
        return tier == "compile" and not candidate.refusal

    def reached(self, key: Any, length: int) -> None:
        lengths = self.engine.store.lengths
        if length > lengths.get(key, 0):
            lengths[key] = length

    def note_sizes(self, value: Value, sizes: Array) -> None:
        """Note the integers that a shape is made from, for a program that is to pad it."""
        if sizes is not DEAD and sizes.size <= LONGEST_SHAPE:
            for at, size in enumerate(np.ravel(sizes).tolist()):
                self.reached((value.tensor, at), size)

    def resource(self, op: Operation, create: Callable[[], Any]) -> Any:
        return self.engine.store.resource(op, create)

    def memory_stats(self, op: Operation) -> dict[str, int]:
        device = self.placement.device_of(op)
        return (device and device.memory_stats()) or {}

    def take_counter(self, op: Operation) -> Cell:
        return self.engine.store.take_counter(op)

    def wait(self, condition: threading.Condition, ready: Callable[[], Any]) -> None:
        while not ready():
            if interrupts.are_waiting():
                condition.release()  # A handler may close this very queue.
                try:
                    interrupts.deliver_overdue(is_waiting=True)
                finally:
                    condition.acquire()
                if ready():
                    break
            self.check_cancelled()
            stalls.report_stall()
            with profile.timing("waiting for input"):
                condition.wait(_POLL_SECONDS)

    def check_cancelled(self) -> None:
        interrupts.deliver_overdue()
        stalls.check_failed()
        if self.engine.closed:
            raise errors.CancelledError(None, None, "was cancelled: the session has been closed.")
        if time.monotonic() > self.deadline:
            raise errors.DeadlineExceededError(None, None, "was still running at the timeout.")

    def detached(self) -> Execution:
        return Execution(self.engine)

    def function(
        self, region: Region | None, parameters: Sequence[Tensor], results: Sequence[Tensor]
    ) -> Callable[..., list[Array]]:
        return self.as_function(self.engine.lower_function(region, parameters, results))

    def as_function(self, block: Block) -> Callable[..., list[Array]]:
        plan = self.engine.plan(block)

        def call(cx: Execution, *values: Array) -> list[Array]:
            with np.errstate(all="ignore"):
                outputs = plan.run(cx, values)
            return [value if type(value) is np.ndarray else to_host(value) for value in outputs]

        return call
