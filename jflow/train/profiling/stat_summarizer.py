"""`contrib.stat_summarizer`: the mean time of each segment over many traced runs."""

from __future__ import annotations

import collections

from jflow.formats import protos
from jflow.train.profiling.profiler import segment_times
from jflow.train.profiling.views import Message


class StatSummarizer:
    """Adds up the `step_stats` of runs. It needs nothing of the graph that it is given."""

    def __init__(self, graph_def: bytes | None = None) -> None:
        self._micros: collections.Counter[str] = collections.Counter()
        self._runs = 0

    def ProcessStepStats(self, step_stats: Message) -> None:
        """Add the times of one run."""
        self._micros.update(segment_times(step_stats))
        self._runs += 1

    def ProcessStepStatsStr(self, step_stats_str: bytes) -> None:
        """Add the times of one run, from a serialized `StepStats`."""
        self.ProcessStepStats(protos.StepStats.FromString(step_stats_str))

    def GetOutputString(self) -> str:
        """Give a table of the segments, slowest first, each under the name of its last op."""
        rows = [("(total)", self._micros.total()), *self._micros.most_common()]
        table = [f"{micros / max(self._runs, 1) / 1000:10.3f}  {name}" for name, micros in rows]
        return "\n".join([f"Timings (ms for each run): count={self._runs}", *table, ""])

    def PrintStepStats(self) -> None:
        """Print that table."""
        print(self.GetOutputString())


def delete_stat_summarizer(ss: StatSummarizer) -> None:
    """Drop the times that a summarizer holds."""
    ss._micros.clear()
    ss._runs = 0
