"""The programs that a segment might have, and the way from the interpreter to one of them."""

from __future__ import annotations

import atexit
import contextlib
import functools
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.backends import costs
from jflow.backends.numpy import codegen
from jflow.graph.context import Array
from jflow.graph.shape_rules import Shape
from jflow.ir.blocks import Block
from jflow.platform import subnormals
from jflow.platform.interrupts import Deferral
from jflow.runtime.placement import Placement
from jflow.runtime.signatures import Signature

if TYPE_CHECKING:
    from jflow.backends.xla.program import Program
    from jflow.runtime.buckets import Bucket

_THREAD = "jflow-compile"


class Candidate:
    """Some runs of a segment that one program could serve.

    Attributes:
      saving: the seconds that compiling would save on each run.
      saved: what it would have saved so far.
      price: the seconds that compiling takes.
      is_rough: that price is from a mere count of its ops.
      share: how much of that it must have saved before it is compiled.
      is_first: it has the first shapes of a segment that is in no loop or branch.
      pending: the compile that has begun.
      refusal: why it cannot be compiled, once that is known.
      steps: how many runs one call of its program can make: see `repetition.py`.
    """

    steps = 1
    saving = saved = 0.0
    is_rough, is_first = True, False
    program: Program | None = None
    pending: Compilation | None = None
    refusal: str | None = None

    def __init__(self, price: float, share: float) -> None:
        self.price, self.share = price, share

    def owed(self, placement: Placement, markup: int = 1) -> float:
        """Give the seconds that are still to be saved before compiling."""
        start_up = 0 if placement.has_started else costs.START_UP
        whole = self.price + start_up
        if markup > 1:
            return whole * markup - self.saved
        if self.is_first and self.saving * costs.LIKELY_RUNS >= whole:
            return whole * costs.EARLY_SHARE - self.saved
        return self.price * self.share + start_up - self.saved

    def program_for(self, variant: Variant, inputs: Sequence[Array]) -> Program | None:
        return self.program

    def adopt(self, compilation: Compilation) -> None:
        self.program, self.pending = compilation.finish(), None

    def refuse(self, reason: str) -> None:
        self.program, self.pending, self.refusal = None, None, reason


class Variant(Candidate):
    """A segment at one set of input shapes and concrete values.

    Attributes:
      runs: how often it has run before it was specialized.
      block: the specialized block, once it has run again.
      function: the NumPy code that was generated from that.
      bucket: the variants of about the same sizes, unless no program can be padded for them.
      fits: whether its inputs fit each padded program that has been asked.
      loop: the program that would make several of its runs in one call.
      is_compiled: its last run was a program's.
    """

    runs = last_use = 0
    block: Block | None = None
    function: codegen.Function | None = None
    bucket: Bucket | None = None
    fits: dict[Program, bool] | None = None
    loop: Candidate | None = None
    is_compiled = False


class Compilation:
    """XLA's work on a program, which a thread can do while the interpreter goes on.

    The program takes over when its candidate has saved as much as `due`, and waits for no clock.
    So the step at which that happens is the same each time that a script is run.
    """

    def __init__(
        self, program: Program, made_for: tuple[Signature, list[Shape]], due: float
    ) -> None:
        self.program, self.made_for, self.due = program, made_for, due
        self._ended: threading.Event | None = None
        self._error: Exception | None = None

    @subnormals.kept
    def start(self) -> None:
        self.program.lower()
        if threading.main_thread().is_alive():
            # An event, since `Thread.join` forgets a thread if it is interrupted.
            ended = threading.Event()
            threading.Thread(target=self._work, args=[ended], name=_THREAD, daemon=True).start()
            self._ended = ended
            _wait_at_exit()

    def _work(self, ended: threading.Event) -> None:
        try:
            self.program.compile()
        except Exception as error:
            self._error = error
        finally:
            ended.set()

    def finish(self) -> Program:
        if self._ended is None:
            return self.program.compile()
        self._ended.wait()
        if self._error is not None:
            raise self._error
        return self.program


@functools.cache
def _wait_at_exit() -> None:
    """A thread that came back from XLA while Python ends would abort the process."""

    @atexit.register
    def wait() -> None:
        with contextlib.suppress(KeyboardInterrupt), Deferral():
            for thread in threading.enumerate():
                if thread.name == _THREAD:
                    thread.join()
