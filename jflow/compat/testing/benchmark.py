"""`tf.test.Benchmark`, which prints its reports."""

from __future__ import annotations

import statistics
import timeit
from typing import Any

from jflow.formats import protos


def benchmark_config() -> Any:
    return protos.ConfigProto()


class Benchmark:
    """A base for benchmarks, which times runs of a session and prints the figures."""

    def report_benchmark(
        self,
        iters: int | None = None,
        cpu_time: float | None = None,
        wall_time: float | None = None,
        throughput: float | None = None,
        extras: Any = None,
        name: str | None = None,
        metrics: Any = None,
    ) -> None:
        figures = {"iters": iters, "cpu_time": cpu_time, "wall_time": wall_time}
        figures |= {"throughput": throughput, "extras": extras, "metrics": metrics}
        given = ", ".join(f"{key}: {value}" for key, value in figures.items() if value is not None)
        print(f"Benchmark [{name or type(self).__name__}] {given}")

    def run_op_benchmark(
        self,
        sess: Any,
        op_or_tensor: Any,
        feed_dict: Any = None,
        burn_iters: int = 2,
        min_iters: int = 10,
        store_trace: bool = False,
        store_memory_usage: bool = True,
        name: str | None = None,
        extras: Any = None,
        mbs: float = 0,
    ) -> dict[str, Any]:
        """Report the median time of a run. No trace or memory use is added to `extras`."""
        timer = timeit.Timer(lambda: sess.run(op_or_tensor, feed_dict))
        timer.timeit(burn_iters)
        median = statistics.median(timer.repeat(min_iters, 1))
        report: dict[str, Any] = {"iters": min_iters, "wall_time": median, "name": name}
        report |= {"extras": extras or {}, "throughput": mbs / median}
        self.report_benchmark(**report)
        return report
