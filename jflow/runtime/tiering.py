"""Choosing the program for a run of a segment, and compiling those that would have paid."""

from __future__ import annotations

import contextlib
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jflow.backends import costs
from jflow.graph import errors
from jflow.graph.context import Array, Untraceable
from jflow.ir.blocks import last_operation
from jflow.passes.rolling import LEAST_SIZE
from jflow.platform import interrupts
from jflow.platform.interrupts import Deferral
from jflow.runtime import profile
from jflow.runtime.buckets import Bucket
from jflow.runtime.candidates import Candidate, Compilation, Variant
from jflow.runtime.signatures import Signature

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution
    from jflow.runtime.segment import Segment


class CompilationWarning(RuntimeWarning):
    """Ops that should have compiled did not, through a fault in jflow or XLA."""


class Tiering:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._compiling = threading.RLock()

    def choose(self, cx: Execution, variant: Variant, inputs: Sequence[Array]) -> Candidate:
        """Give the variant itself, unless it has no program and a padded one can serve it."""
        bucket = variant.bucket
        if bucket is None or bucket.family.refusal or not self._segment.families.are_many:
            self.advance(cx, variant, inputs)
            return variant
        if _is_urgent(cx, variant):
            if not (bucket.program_for(variant, inputs) or bucket.is_current(is_tight=False)):
                bucket.saved = math.inf
                self.advance(cx, bucket, inputs)
            if bucket.program_for(variant, inputs):
                return bucket
            self.advance(cx, variant, inputs)
            return variant
        return self._weigh_offers(cx, variant, bucket, inputs)

    def _weigh_offers(
        self, cx: Execution, variant: Variant, bucket: Bucket, inputs: Sequence[Array]
    ) -> Candidate:
        offers, saving = bucket.offers(), max(bucket.saving or bucket.family.saving, 0.0)
        serving = (offer for offer in offers if offer[0].program_for(variant, inputs))
        chosen, present = next(serving, (variant, 0.0))
        if present:
            variant.saved += saving * (1 - present)
        for other, share in offers:
            if share <= present:
                break
            other.saved += saving * (share - present)
        busy = [other for other, _ in offers if other.pending]
        others = (other for other, _ in offers)
        best = max(others, key=lambda other: other.saved / other.price, default=bucket)
        if busy:
            self.advance(cx, busy[0], inputs)
        elif variant.pending or 2 * variant.saved >= best.saved:
            self.advance(cx, variant, inputs)
        elif cx.wants_compiled(best):
            if best.is_current(is_tight=True):
                best.saved = 0.0
            else:
                self.advance(cx, best, inputs)
        return variant if variant.program is not None else chosen

    def advance(self, cx: Execution, candidate: Candidate, inputs: Sequence[Array]) -> None:
        """Begin a compile if it has been earned, and end it if it is due."""
        if candidate.pending is None:
            if candidate.is_rough and candidate.saved > costs.APPRAISING * candidate.price:
                candidate.is_rough = False
                if self._segment.block.size >= LEAST_SIZE and not _is_urgent(cx, candidate):
                    candidate.price = min(candidate.price, self._segment.rolled_price(inputs))
            if not cx.wants_compiled(candidate):
                return
            with self._stalling(cx, candidate):
                self._begin(cx, candidate, inputs)
            if profile.current is not None:
                profile.current.note_compile(self._segment, candidate, inputs)
        pending = candidate.pending
        if pending is not None and (candidate.saved >= pending.due or _is_urgent(cx, candidate)):
            with self._stalling(cx, candidate):
                if candidate.pending is pending:
                    candidate.adopt(pending)

    def _begin(self, cx: Execution, candidate: Candidate, inputs: Sequence[Array]) -> None:
        is_bucket = isinstance(candidate, Bucket)
        if candidate.pending or candidate.refusal or (candidate.program and not is_bucket):
            return  # Another thread was first.
        segment, is_urgent = self._segment, _is_urgent(cx, candidate)
        signature, rooms = Signature.of(inputs, segment.concrete), []
        if isinstance(candidate, Bucket):
            signature, rooms = candidate.family.signature, candidate.rooms(is_tight=not is_urgent)
        with Deferral():
            device_map = cx.placement.device_map(segment, inputs)
        program = segment.trace(inputs, device_map, signature, rooms, candidate.steps)
        if not cx.has_written:
            interrupts.deliver_overdue()
        cx.placement.has_started = True
        price = segment.price(program.ops)
        pending = Compilation(program, (signature, rooms), candidate.saved + costs.OVERLAP * price)
        if not is_urgent:
            pending.start()
        candidate.pending = pending

    @contextlib.contextmanager
    def _stalling(self, cx: Execution, candidate: Candidate) -> Iterator[None]:
        """Do some of the work of a compile. If that fails, the candidate is refused."""
        timing = profile.timing("compiling")
        with cx.untimed(), Deferral(lambda: cx.has_written), timing, self._compiling:
            try:
                yield
            except (Untraceable, errors.OpError) as refusal:
                # Without its padding a step may fit. In NumPy it would only seem to hang.
                is_too_large = isinstance(refusal, errors.ResourceExhaustedError)
                if is_too_large and not isinstance(candidate, Bucket):
                    candidate.pending = None
                    raise
                candidate.refuse(str(refusal.args[0]).partition("\n")[0])
            except RecursionError:
                candidate.refuse("its branches or loops are nested too deeply to trace")
            except Exception as error:
                candidate.refuse(f"{type(error).__name__}: {error}")
                name = last_operation(self._segment.nodes).name
                message = f"jflow runs '{name}' in NumPy, after {candidate.refusal}"
                if not cx.engine.closed:  # Closing empties the variables under a trace.
                    warnings.warn(message, CompilationWarning, stacklevel=1)


def _is_urgent(cx: Execution, candidate: Candidate) -> bool:
    return candidate.saved == math.inf or cx.engine.tier == "compile"
