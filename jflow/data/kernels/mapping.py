"""Transformations that call a function on each element."""

from __future__ import annotations

import functools
import threading
from concurrent.futures import Future

import numpy as np

from jflow.data import places
from jflow.data.blocks import END, Block, Element
from jflow.data.kernels.calls import Call, parallelism, scalars
from jflow.data.kernels.prefetching import prefetched
from jflow.data.parallel import ParallelMap, in_background
from jflow.data.streams import MAX_BLOCK, Source, Stream, dataset_kernel
from jflow.data.vectorize import Outcome
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.platform.threads import count as cores

_CALLS_A_THREAD = 4
_SHARED_BYTES = 1 << 25


class Map(Stream):
    saved: tuple[str, ...] = ("arguments", "outcomes")

    def __init__(self, source: Source, call: Call, threads: int = 1) -> None:
        self.input = source.open()
        self._call = call.at(places.current())
        self._is_free = source.pure and call.is_reorderable
        # Such a map takes a second thread unasked, once it proves slow.
        most = max(threads, min(2, cores())) if self._is_free else threads
        self._each = ParallelMap(most, is_slow=threads > 1) if most > 1 else map
        self._least = self._fewest = min(threads, cores())
        self._is_slow = False
        self._arguments = END
        self._outcomes: list[Outcome] = []
        self._early: tuple[Block, Future[list[Outcome]]] | None = None

    def read(self, cx: Context, count: int) -> Block:
        return self._next_pair(cx, count)[1]

    def _next_pair(self, cx: Context, count: int) -> tuple[Block, Block]:
        """Return some elements of the input, and the function's results for them."""
        if not self._arguments:
            self._arguments = self._take(cx, count)
            if not self._arguments:
                return END, END
        if not self._outcomes:  # After Ctrl-C, the arguments are still here to try again.
            self._outcomes = self._compute(cx, self._arguments, count)
        outcome = self._outcomes.pop(0)
        size = outcome.size if isinstance(outcome, Block) else 1
        arguments, self._arguments = self._arguments[:size], self._arguments[size:]
        if isinstance(outcome, Block):
            return arguments, outcome
        if isinstance(outcome, errors.OutOfRangeError):
            return END, END  # This is how a function, such as a dequeue, ends its dataset.
        raise outcome

    def _compute(self, cx: Context, block: Block, count: int) -> list[Outcome]:
        """A slow map starts on its next block too, so that no thread idles between the two.

        That block stays in the input, and so is no part of the position.
        """
        early, self._early = self._early, None
        future = early[1] if early and early[0] is block else None
        is_ahead = self._is_free and self._is_slow and self._least > 1
        if is_ahead and threading.current_thread().daemon:
            future = future or self._submit(cx, block)
            if following := self.input.look_ahead(cx, self._block_size(count)):
                self._early = following, self._submit(cx, following)
        return self._over(cx, block) if future is None else future.result()

    def _submit(self, cx: Context, block: Block) -> Future[list[Outcome]]:
        return in_background(functools.partial(self._over, cx.detached(), block))

    def _over(self, cx: Context, block: Block) -> list[Outcome]:
        """Call the function, and learn whether it gives threads enough to do."""
        if not isinstance(each := self._each, ParallelMap):
            return self._call.over(cx, block)
        before = each.calls
        outcomes = self._call.over(cx, block, each)
        # A function of whole blocks may have had no use for them.
        self._is_slow = each.is_slow and each.calls > before
        if self._is_slow and self._least == self._fewest:
            # Threads idle at the end of a block, so each gets several calls, if those fit.
            blocks = (x for x in (block, outcomes[0]) if isinstance(x, Block))
            fit = _SHARED_BYTES // (sum(x.element_bytes() for x in blocks) + 1)
            self._least = max(min(_CALLS_A_THREAD * min(each.threads, cores()), fit), self._fewest)
        return outcomes

    def _block_size(self, count: int) -> int:
        """Results in one block need no joining."""
        count = min(count, max(MAX_BLOCK, self._least))
        return count * -(-self._least // count)

    def close(self) -> None:
        if self._early is not None:
            self._early[1].exception()  # A thread that is inside XLA at exit aborts the process.
        super().close()

    def _take(self, cx: Context, count: int) -> Block:
        if self._early is not None:
            return self.input.read(cx, self._early[0].size)
        if self.input.pure and self._call.pure:
            return self.input.gather(cx, self._block_size(count))
        count = min(count, max(MAX_BLOCK, self._least))
        if self.input.pure or self._each is not map:
            return self.input.read(cx, count)
        # The effects of two impure stages must take turns.
        return self.input.gather(cx, 1 if self._call.has_effects else count)


def _is_batched(op: Operation) -> bool:
    """Say whether the elements of `op` go straight into `batch`, and nowhere else."""
    return {user.type for user in op.outputs[0].consumers()} == {"BatchDatasetV2"}


@dataset_kernel("MapDataset")
def _map(cx: Context, source: Source, captured: list[Array], *, op: Operation) -> Source:
    call = Call(cx, op, "f", captured, _is_batched(op))
    return Source(lambda: Map(source, call), source.cardinality, call.pure)


@dataset_kernel("ParallelMapDataset")
def _parallel_map(
    cx: Context, source: Source, captured: list[Array], calls: int, *, op: Operation
) -> Source:
    call, threads = Call(cx, op, "f", captured, _is_batched(op)), parallelism(calls)
    # With one thread before and one after, a slow input never holds back finished results.
    feed = source if source.pure or threads == 1 else prefetched(source, threads)
    pure = call.pure and source.pure
    mapped = Source(lambda: Map(feed, call, threads), source.cardinality, pure, op)
    return prefetched(mapped, 2 * threads - 1, at_once=threads)


class Filter(Map):
    def read(self, cx: Context, count: int) -> Block:
        while True:
            elements, results = self._next_pair(cx, count)
            if not elements:
                return END
            if chosen := np.flatnonzero(scalars(results, "its predicate")).tolist():
                return elements.select(chosen)


@dataset_kernel("FilterDataset")
def _filter(cx: Context, source: Source, captured: list[Array], *, op: Operation) -> Source:
    call = Call(cx, op, "predicate", captured)
    return Source(lambda: Filter(source, call), pure=call.pure)


class TakeWhile(Map):
    saved = (*Map.saved, "stopped")
    _stopped = False

    def read(self, cx: Context, count: int) -> Block:
        if self._stopped:
            return END
        elements, results = self._next_pair(cx, count if self.input.pure and self._call.pure else 1)
        if not elements or (verdicts := scalars(results, "its predicate")).all():
            return elements
        self._stopped = True
        return elements[: int(verdicts.argmin())]


@dataset_kernel("TakeWhileDataset")
def _take_while(cx: Context, source: Source, captured: list[Array], *, op: Operation) -> Source:
    call = Call(cx, op, "predicate", captured)
    return Source(lambda: TakeWhile(source, call), pure=call.pure)


class Scan(Stream):
    saved = ("state",)

    def __init__(self, source: Source, call: Call, state: list[Array]) -> None:
        self.input = source.open()
        self._call, self._state = call.at(places.current()), state

    def next(self, cx: Context) -> Element | None:
        if (element := self.input.next(cx)) is None:
            return None
        try:
            results = self._call(cx, [*self._state, *element])
        except errors.OutOfRangeError:
            return None
        self._state = results[: len(self._state)]
        return results[len(self._state) :]


@dataset_kernel("ScanDataset")
def _scan(
    cx: Context, source: Source, state: list[Array], captured: list[Array], *, op: Operation
) -> Source:
    call = Call(cx, op, "f", captured)
    return Source(lambda: Scan(source, call, state), source.cardinality, call.pure)
