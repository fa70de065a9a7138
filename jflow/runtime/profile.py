"""`jflow run --profile`: where a program's time goes, and what it compiles."""

from __future__ import annotations

import atexit
import collections
import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jflow.graph.context import Array
from jflow.graph.shapes import show
from jflow.ir.blocks import last_operation

if TYPE_CHECKING:
    from jflow.runtime.candidates import Candidate
    from jflow.runtime.segment import Segment

_KINDS = ("compiling", "in compiled code", "interpreting", "waiting for input")
_LISTED_COMPILES = 12


class Profile:
    """Seconds by kind of work. Time in a nested call counts only for the innermost kind."""

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._seconds: dict[tuple[bool, str], float] = collections.defaultdict(float)
        self._nested = threading.local()
        self._compiles: list[str] = []
        self._last_inputs: dict[Segment, dict[str, str]] = {}

    @contextlib.contextmanager
    def timing(self, kind: str) -> Iterator[None]:
        outer, self._nested.seconds = getattr(self._nested, "seconds", 0.0), 0.0
        start = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            is_main = threading.current_thread() is threading.main_thread()
            self._seconds[is_main, kind] += elapsed - self._nested.seconds
            self._nested.seconds = outer + elapsed

    def note_compile(self, segment: Segment, variant: Candidate, values: Sequence[Array]) -> None:
        inputs = {}
        for place, (parameter, value) in enumerate(zip(segment.parameters, values)):
            name = "a variable" if parameter.tensor is None else parameter.tensor.name
            is_key = place in segment.concrete
            inputs[name] = f"the value {value}" if is_key else f"shape {show(value.shape)}"
        last, self._last_inputs[segment] = self._last_inputs.get(segment), inputs
        if variant.refusal:
            cause = f"not compiled: {variant.refusal}"
        elif variant.steps > 1:
            cause = f"compiled to make {variant.steps} steps in one call"
        elif variant.pending is not None and variant.pending.made_for[1]:
            signature, rooms = variant.pending.made_for
            sizes = zip(inputs, signature.shapes, rooms)
            padded = [f"'{name}' to {show(room)}" for name, shape, room in sizes if shape != room]
            cause = "compiled for sizes that change" + (
                f", padding {', '.join(padded)}" * bool(padded)
            )
        elif last is None:
            cause = "compiled"
        else:
            changes = [
                f"'{name}' has {form}" for name, form in inputs.items() if last[name] != form
            ]
            cause = "recompiled: " + (", ".join(changes) or "a loop or a variable has grown")
        name = last_operation(segment.nodes).name
        self._compiles.append(f"{segment.block.size} ops up to '{name}', {cause}")

    def report(self) -> str:
        total = time.perf_counter() - self._began
        lines = [f"{f'jflow profile of {total:.2f} s':<28}{'main thread':>12}{'other threads':>15}"]
        for kind in _KINDS:
            main, others = self._seconds[True, kind], self._seconds[False, kind]
            lines.append(f"  {kind:<26}{main:>10.2f} s{others:>13.2f} s")
        rest = total - sum(self._seconds[True, kind] for kind in _KINDS)
        lines.append(f"  {'outside Session.run':<26}{rest:>10.2f} s")
        more = len(self._compiles) - _LISTED_COMPILES
        lines += self._compiles[:_LISTED_COMPILES] + [f"and {more} more"] * (more > 0)
        return "\n".join(lines)


current: Profile | None = None

_UNTIMED = contextlib.nullcontext()


def timing(kind: str) -> contextlib.AbstractContextManager[None]:
    """Count the time in a `with` block as this kind of work, if a profile has been started."""
    return _UNTIMED if current is None else current.timing(kind)


def start() -> None:
    """Begin to measure, and print the report when the process ends."""
    global current
    if current is None:
        current = profile = Profile()
        atexit.register(lambda: print(profile.report(), file=sys.stderr))
