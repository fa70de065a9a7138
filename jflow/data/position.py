"""`Position`: the state of an iterator in one session, which can be saved and restored."""

from __future__ import annotations

import contextlib
import threading
from typing import NamedTuple

from jflow.data import places, saving
from jflow.data.blocks import Element
from jflow.data.function import stateful_op
from jflow.data.kernels.calls import function_of
from jflow.data.streams import Cursor, Source, State, other_pipeline
from jflow.graph import errors
from jflow.graph.context import Context
from jflow.graph.operation import Operation
from jflow.ir.evaluator import blamed
from jflow.platform import peers
from jflow.platform.interrupts import Deferral

_LOCK_SECONDS = 0.05


class _Pass(NamedTuple):
    source: Source
    randomness: places.Randomness
    cursor: Cursor


class Position:
    def __init__(self, op: Operation) -> None:
        self.op = op
        self._pass: _Pass | None = None
        self._lock = threading.Lock()

    def start(self, source: Source) -> _Pass:
        place = places.root(self.op.name, self.op.type == "OneShotIterator")
        return self._replace(_Pass(source, place.randomness, source.open(place)))

    def _replace(self, new: _Pass) -> _Pass:
        old, self._pass = self._pass, new
        if old is not None:
            old.cursor.close()
        return new

    def next(self, cx: Context) -> Element | None:
        with Deferral(lambda: False):  # A signal's handler may want to save this position.
            self._acquire(cx)
            try:
                return (self._pass or self._start_itself(cx, "read")).cursor.next(cx)
            finally:
                self._lock.release()

    def peek(self, cx: Context) -> Element | None:
        """Give what `next` will, if nobody could tell that it has been looked at."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            return self._pass and self._pass.cursor.peek(cx)
        finally:
            self._lock.release()

    def _acquire(self, cx: Context) -> None:
        while not self._lock.acquire(timeout=_LOCK_SECONDS):
            cx.check_cancelled()

    def _start_itself(self, cx: Context, action: str) -> _Pass:
        if self.op.type != "OneShotIterator":
            problem = (
                f"cannot {action} '{self.op.name}': the iterator has not been initialized.\n"
                "Run iterator.initializer, or an op from iterator.make_initializer, first."
            )
            raise errors.FailedPreconditionError(None, None, problem)
        factory = function_of(self.op, "dataset_factory")
        return self.start(cx.function(factory.region, [], factory.results)(cx)[0].item())

    def _paused(self, cx: Context, stack: contextlib.ExitStack, action: str) -> _Pass:
        """Keep every thread from reading until `stack` ends."""
        self._acquire(cx)
        stack.callback(self._lock.release)
        current = self._pass or self._start_itself(cx, action)
        _check_saveable(current.source)
        current.cursor.pause(cx, stack)
        return current

    @property
    def _types(self) -> list[str]:
        return [dtype.name for dtype in self.op._attrs["output_types"]]

    def save(self, cx: Context) -> bytes:
        with contextlib.ExitStack() as stack:
            source, randomness, cursor = self._paused(cx, stack, "save")
            state = {
                "types": self._types,
                "entropy": randomness.entropy,
                "shuffles": randomness.shuffles,
                "memories": source.memories(),
                "cursor": cursor.save(),
            }
            return saving.encode(state)

    def restore(self, cx: Context, data: object) -> None:
        """Go to a saved position in the present dataset, or raise and stay."""
        with contextlib.ExitStack() as stack:
            old = self._paused(cx, stack, "restore")
            with contextlib.ExitStack() as undo:
                undo.callback(old.source.recall, list(map(list, old.source.memories())))
                try:
                    new = self._resumed(cx, old, saving.decode(data), undo)
                except (LookupError, TypeError, ValueError) as error:
                    problem = (
                        f"cannot read a damaged position: {error!r}.\nUse an older checkpoint."
                    )
                    raise errors.DataLossError(None, None, problem) from None
                undo.pop_all()
            self._replace(new)

    def _resumed(self, cx: Context, old: _Pass, state: State, undo: contextlib.ExitStack) -> _Pass:
        if state["types"] != self._types:
            raise other_pipeline(f"elements of {', '.join(state['types'])}")
        old.source.recall(state["memories"])
        randomness = places.Randomness(old.randomness.is_one_shot, state["entropy"])
        cursor = old.source.open(places.Place(randomness))
        undo.callback(cursor.close)
        cursor.restore(cx, state["cursor"])
        randomness.shuffles = state["shuffles"]  # Last, since opening a shuffle counts a pass.
        return _Pass(old.source, randomness, cursor)

    def release(self) -> None:
        if self._pass is not None:
            self._pass.cursor.close()


def _check_saveable(source: Source) -> None:
    if peers.job is not None and peers.job.own_data:
        problem = (
            "cannot save or restore a position with own_data: a checkpoint would hold only the "
            "first host's.\nLeave the iterator out of it."
        )
        raise errors.UnimplementedError(None, None, problem)
    for op in (stage.op for stage in source.stages() if stage.op is not None):
        if op_type := stateful_op(op):
            problem = (
                f"keeps its iterator from being saved: {op_type} is stateful.\n"
                "Move that op out of the dataset, or use a stateless one such as "
                "tf.random.stateless_uniform or tf.py_func(..., stateful=False)."
            )
            raise blamed(errors.FailedPreconditionError(None, None, problem), op)
