"""The times in `RunMetadata.step_stats` as a trace for chrome://tracing or Perfetto."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple


class ChromeTrace(NamedTuple):
    events: list[dict[str, Any]]

    def format_to_string(self, pretty: bool = False) -> str:
        return json.dumps({"traceEvents": self.events}, indent=4 if pretty else None)


class StepStatsAnalysis(NamedTuple):
    chrome_trace: ChromeTrace
    allocator_maximums: dict[str, Any]


class Timeline:
    """A bar for each segment of a step. Segments record no tensors or memory to draw."""

    def __init__(self, step_stats: Any, graph: Any = None) -> None:
        self._step_stats = step_stats

    def analyze_step_stats(
        self, show_dataflow: bool = True, show_memory: bool = True
    ) -> StepStatsAnalysis:
        devices = enumerate(self._step_stats.dev_stats)
        events = [event for pid, device in devices for event in _device_events(pid, device)]
        return StepStatsAnalysis(ChromeTrace(events), {})

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False
    ) -> str:
        return self.analyze_step_stats().chrome_trace.format_to_string(pretty=True)


def _device_events(pid: int, device: Any) -> Iterator[dict[str, Any]]:
    title = {"name": f"{device.device} Compute"}
    yield {"name": "process_name", "ph": "M", "pid": pid, "args": title}
    lane_ends: dict[int, int] = {}
    for node in sorted(device.node_stats, key=lambda node: node.all_start_micros):
        start, duration = node.all_start_micros, node.all_end_rel_micros
        lane = next((lane for lane, end in lane_ends.items() if end <= start), len(lane_ends))
        lane_ends[lane] = start + duration
        yield {
            "name": node.node_name,
            "ph": "X",
            "cat": "Op",
            "pid": pid,
            "tid": lane,
            "ts": start,
            "dur": duration,
            "args": {"name": node.node_name, "op": node.timeline_label},
        }
