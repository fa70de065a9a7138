"""`Plan`: ordered steps from feeds to fetches, which can be run or traced."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

from jflow.graph import collector
from jflow.graph.context import Array
from jflow.runtime import staging
from jflow.runtime.segment import Frame, Part, divide
from jflow.runtime.steps import Step


class Plan:
    """The feeds take the first slots.

    Attributes:
      frame: the slots, with the constants filled in.
      fetches: the slot of each result.
      concrete: the slots whose values a trace must know.
    """

    def __init__(
        self, frame: Frame, steps: list[Step], fetches: list[int], concrete: Collection[int]
    ) -> None:
        self.frame = frame
        self.steps = steps
        self.fetches = fetches
        self.concrete = concrete

    @functools.cached_property
    def parts(self) -> list[Part]:
        return self._divided()

    @collector.paused()
    def _divided(self) -> list[Part]:
        # One trip of a loop would otherwise take each whole TensorArray in and out of XLA.
        if self.frame.is_nested and self.frame.flows:
            return divide(self.frame, self.steps, self.fetches, lambda s: s.host or s.composite)
        return divide(self.frame, self.steps, self.fetches, lambda step: step.host)

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Say why the plan cannot be traced as a whole, if it cannot."""
        for step in self.steps:
            if step.host:
                return f"'{step.op.name}' {step.host}"
        for step, sources in staging.cuts(self.steps).items():
            return f"'{step.op.name}' needs the value of '{sources[0].op.name}'"
        return None

    def run(self, cx: Any, feeds: Sequence[Array]) -> list[Array]:
        """Compute the fetches, which may be left on the device."""
        values = self.frame.values.copy()
        values[: len(feeds)] = feeds
        for part in self.parts:
            part.run(cx, values)
        return [values[slot] for slot in self.fetches]

    def trace(self, cx: Any, feeds: Sequence[Array]) -> list[Array]:
        values = self.frame.values.copy()
        values[: len(feeds)] = feeds
        cx.evaluate(self.steps, values, self.fetches)
        return [values[slot] for slot in self.fetches]
