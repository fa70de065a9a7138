"""`Progbar`: the progress bar of Keras, whose lines many programs parse."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable

import numpy as np

Number = float | np.ndarray
Values = Iterable[tuple[str, Number]]


class Progbar:
    """Shows the mean of each value, or the latest of those among `stateful_metrics`.

    With `verbose=1` it redraws one line. With 2 it prints only the last, without the bar.
    """

    def __init__(
        self,
        target: int | None,
        width: int = 30,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Iterable[str] | None = None,
        unit_name: str = "step",
    ) -> None:
        self.target, self.width, self.verbose, self.interval = target, width, verbose, interval
        self.stateful_metrics, self.unit_name = set(stateful_metrics or ()), unit_name
        self._values: dict[str, tuple[Number, float]] = {}
        self._seen_so_far = self._total_width = 0
        self._start, self._last_update = time.time(), 0.0

    def add(self, n: int, values: Values | None = None) -> None:
        self.update(self._seen_so_far + n, values)

    def update(self, current: int, values: Values | None = None) -> None:
        gain, self._seen_so_far = current - self._seen_so_far, current
        for name, value in values or ():
            if name in self.stateful_metrics:
                self._values[name] = value, 1
            else:
                total, count = self._values.get(name, (0.0, 0))
                self._values[name] = total + np.float64(value) * gain, count + gain
        now, is_done = time.time(), self.target is not None and current >= self.target
        if self.verbose == 1 and (is_done or now - self._last_update >= self.interval):
            line = self._bar() + self._timing(now - self._start) + self._means()
            erased, self._total_width = self._total_width, len(line)
            text = "\b" * erased + "\r" + line.ljust(erased) + "\n" * is_done
        elif self.verbose == 2 and is_done:
            text = f"{self._count()} - {now - self._start:.0f}s{self._means()}\n"
        else:
            return
        self._last_update = now
        sys.stdout.write(text)
        sys.stdout.flush()

    def _count(self) -> str:
        if self.target is None:
            return f"{int(self._seen_so_far):7}/Unknown"
        target = str(int(self.target))
        return f"{int(self._seen_so_far):{len(target)}}/{target}"

    def _bar(self) -> str:
        if self.target is None:
            return self._count()
        share = self._seen_so_far / self.target if self.target else 1
        filled = "=" * int(self.width * share)
        if filled and share < 1:
            filled = filled[:-1] + ">"
        return f"{self._count()} [{filled.ljust(self.width, '.')}]"

    def _timing(self, seconds: float) -> str:
        each = seconds / self._seen_so_far if self._seen_so_far else 0.0
        if self.target is not None and self._seen_so_far < self.target:
            return f" - ETA: {_duration(each * (self.target - self._seen_so_far))}"
        scale, unit = (1, "s") if each >= 1 or not each else (1e3, "ms")
        if 0 < each < 1e-3:
            scale, unit = 1e6, "us"
        return f" - {seconds:.0f}s {each * scale:.0f}{unit}/{self.unit_name}"

    def _means(self) -> str:
        text = ""
        for name, (total, count) in self._values.items():
            mean = float(np.mean(total / max(count, 1)))
            size = abs(mean) if self.verbose == 1 else mean
            text += f" - {name}: {mean:.4f}" if size > 1e-3 else f" - {name}: {mean:.4e}"
        return text


def _duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if seconds > 3600:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if seconds > 60 else f"{int(seconds)}s"
