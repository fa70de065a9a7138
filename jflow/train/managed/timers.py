"""Deciding when a hook is next due."""

from __future__ import annotations

import time

from jflow.platform import peers


class SecondOrStepTimer:
    """Is due at first, and then after each interval of seconds or of steps."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give exactly one interval, either in seconds or in steps.")
        self._every_secs = every_secs
        self._every_steps = every_steps
        self.reset()

    def reset(self) -> None:
        self._last_step: int | None = None
        self._last_time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._last_step is None or self._last_step == step:
            return self._last_step is None
        if self._every_steps is not None:
            return bool(step >= self._last_step + self._every_steps)
        is_time = time.time() >= self._last_time + (self._every_secs or 0)
        return peers.first("a hook's timer", is_time)

    def update_last_triggered_step(self, step: int) -> tuple[float | None, int | None]:
        """Start a new interval, and return the seconds and steps of the last one."""
        last_step, last_time = self._last_step, self._last_time
        self._last_step, self._last_time = step, time.time()
        if last_step is None:
            return None, None
        return self._last_time - last_time, step - last_step

    def last_triggered_step(self) -> int | None:
        return self._last_step


class NeverTriggerTimer(SecondOrStepTimer):
    def __init__(self) -> None:
        self.reset()

    def should_trigger_for_step(self, step: int) -> bool:
        return False

    def update_last_triggered_step(self, step: int) -> tuple[None, None]:
        return None, None
