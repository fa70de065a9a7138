"""`jflow run --profile`: where a program's time goes, and what it compiles.

Starting wraps a few methods of the runtime, so that an ordinary run pays nothing for this.
"""

from __future__ import annotations

import atexit
import collections
import functools
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from jflow.graph.shapes import show
from jflow.runtime.execution import Execution
from jflow.runtime.segment import Segment, Variant
from jflow.runtime.session import Session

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

    def timed(self, kind: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            outer, self._nested.seconds = getattr(self._nested, "seconds", 0.0), 0.0
            start = time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                elapsed = time.perf_counter() - start
                is_main = threading.current_thread() is threading.main_thread()
                self._seconds[is_main, kind] += elapsed - self._nested.seconds
                self._nested.seconds = outer + elapsed

        return wrapper

    def note_compile(self, segment: Segment, variant: Variant, values: list[Any]) -> None:
        inputs = {}
        for slot in segment.inputs:
            tensors = segment.frame.tensors
            name = getattr(tensors[slot] if tensors else None, "name", "a variable")
            value = values[slot]
            is_key = slot in segment.keyed
            inputs[name] = f"the value {value}" if is_key else f"shape {show(value.shape)}"
        last, self._last_inputs[segment] = self._last_inputs.get(segment), inputs
        if variant.refusal:
            cause = f"not compiled: {variant.refusal}"
        elif last is None:
            cause = "compiled"
        else:
            changes = [
                f"'{name}' has {form}" for name, form in inputs.items() if last[name] != form
            ]
            cause = "recompiled: " + (", ".join(changes) or "a loop or a variable has grown")
        self._compiles.append(f"{segment.size} ops up to '{segment.steps[-1].op.name}', {cause}")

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


@functools.cache
def start() -> Profile:
    """Begin to measure, and print the report when the process ends."""
    profile, compile_segment = Profile(), Segment._compile

    @functools.cache
    def time_programs() -> None:
        from jflow.runtime.program import Program  # Not sooner, since it imports JAX.

        Program.run = profile.timed("in compiled code", Program.run)  # type: ignore[method-assign]

    def compile_and_note(segment: Segment, cx: Any, variant: Variant, values: list[Any]) -> None:
        time_programs()
        compile_segment(segment, cx, variant, values)
        profile.note_compile(segment, variant, values)

    Segment._compile = profile.timed("compiling", compile_and_note)  # type: ignore[method-assign]
    Execution.wait = profile.timed("waiting for input", Execution.wait)  # type: ignore[method-assign]
    Session.run = profile.timed("interpreting", Session.run)  # type: ignore[method-assign]
    atexit.register(lambda: print(profile.report(), file=sys.stderr))
    return profile
