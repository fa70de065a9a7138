"""`tf.profiler`. A report never stops a program: what jflow does not measure is logged once."""

from __future__ import annotations

import collections
import copy
import functools
import math
import os
from collections.abc import Iterable
from typing import Self

from jflow.formats import protos
from jflow.formats.timeline import Timeline
from jflow.graph.defaults import get_default_graph
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS
from jflow.platform import file_io, logging
from jflow.train.profiling import views
from jflow.train.profiling.flops import count_flops
from jflow.train.profiling.options import (
    ALL_ADVICE,
    DEFAULTS,
    PARAMETER_OPTIONS,
    TRAINABLE,
    Options,
)
from jflow.train.profiling.views import Message, Row, Totals

_COMMANDS = ("scope", "graph", "op", "code")


@functools.cache
def _lacks(what: str) -> None:
    logging.warning("jflow's profiler has no %s. See also `jflow run --profile`.", what)


def segment_times(step_stats: Message) -> collections.Counter[str]:
    """Give the microseconds of each segment of a traced run, under the name of its last op."""
    times: collections.Counter[str] = collections.Counter()
    for device in step_stats.dev_stats:
        for node in device.node_stats:
            times[node.node_name] += node.all_end_rel_micros
    return times


class Profiler:
    """Reports on a graph, with the times of the traced runs that it has been given."""

    def __init__(self, graph: Graph | None = None, op_log: Message | None = None) -> None:
        self._graph = graph or get_default_graph()
        self._logged = {entry.name: entry for entry in op_log.log_entries} if op_log else {}
        self._steps: dict[int, Message] = {}

    def add_step(self, step: int, run_meta: Message) -> None:
        """Keep the times that a run with `FULL_TRACE` left in `run_meta`."""
        self._steps[step] = copy.deepcopy(run_meta.step_stats)

    def profile_name_scope(self, options: Options) -> Message:
        """Report by name scope."""
        return self._report("scope", options)

    def profile_graph(self, options: Options) -> Message:
        """Report by name scope too, which is how a timeline is usually asked for."""
        return self._report("graph", options)

    def profile_operations(self, options: Options) -> Message:
        """Report by op type."""
        return self._report("op", options)

    def profile_python(self, options: Options) -> Message:
        """Report by op type too, since no figures are kept for lines of Python."""
        return self._report("code", options)

    def advise(self, options: Options) -> Message:
        """Give an empty list of reports for each checker."""
        _lacks("advice")
        return protos.AdviceProto(checkers={name: {} for name in options})

    def serialize_to_string(self) -> bytes:
        """Give an empty profile for TensorFlow's command-line tool."""
        _lacks("files for TensorFlow's command-line profiler")
        return b""

    def _chosen_steps(self, step: int) -> dict[int, Message]:
        return {number: stats for number, stats in self._steps.items() if step in (-1, number)}

    def _rows(self, step: int = -1) -> dict[str, Row]:
        steps = list(map(segment_times, self._chosen_steps(step).values()))
        variables = self._graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        trainable, rows = {variable.op for variable in variables}, {}
        for op in self._graph.get_operations():
            types, flops = [op.type, *[TRAINABLE] * (op in trainable)], count_flops(op)
            if entry := self._logged.get(op.name):
                types, flops = [*types, *entry.types], entry.float_ops or flops
            shape = op._attrs["shape"] if op.type in VARIABLE_OPS else None
            parameters = 0 if shape is None or None in shape else math.prod(shape)
            times = [times[op.name] for times in steps if op.name in times]
            micros = sum(times) // max(len(times), 1)
            rows[op.name] = Row(tuple(types), Totals(parameters, flops, micros))
        return rows

    def _report(self, command: str, options: Options) -> Message:
        if command not in _COMMANDS:
            raise ValueError(f"cmd must be one of {_COMMANDS}, not {command!r}.")
        options = {**DEFAULTS, **options}
        if "micros" in options["select"]:
            _lacks("times of single ops: each segment's time stands under its last op")
        if others := sorted(set(options["select"]) - views.FIGURES.keys()):
            _lacks(f"figures for {', '.join(others)}")
        if command == "code":
            _lacks("view by lines of Python, and lists op types instead")
        view = views.by_scope if command in ("scope", "graph") else views.by_type
        root = view(self._rows(options["step"]), options)
        self._write("\n".join(views.lines(root, options)), options)
        return root

    def _write(self, text: str, options: Options) -> None:
        kind, _, path = options["output"].partition(":outfile=")
        if dump := options.get("dump_to_file"):
            kind, path = "file", dump
        if kind == "file":
            file_io.write_string_to_file(path, text + "\n")
        elif kind == "timeline":
            for step, stats in self._chosen_steps(options["step"]).items():
                trace = Timeline(stats).generate_chrome_trace_format()
                file_io.write_string_to_file(f"{path}_{step}", trace)
        elif kind in ("", "stdout"):
            print(text)
        elif kind != "none":
            _lacks(f"{kind} output")


def profile(
    graph: Graph | None = None,
    run_meta: Message | None = None,
    op_log: Message | None = None,
    cmd: str = "scope",
    options: Options | None = None,
) -> Message:
    """Print a graph's parameters, flops or times, and return them as a tree."""
    profiler = Profiler(graph, op_log)
    if run_meta is not None:
        profiler.add_step(0, run_meta)
    return profiler._report(cmd, options or PARAMETER_OPTIONS)


def print_model_analysis(
    graph: Graph,
    run_meta: Message | None = None,
    op_log: Message | None = None,
    tfprof_cmd: str = "scope",
    tfprof_options: Options | None = None,
) -> Message:
    """Call `tf.profiler.profile` with the arguments under their older names."""
    return profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)


def advise(
    graph: Graph | None = None, run_meta: Message | None = None, options: Options | None = None
) -> Message:
    """Log that there is no advice, and give an empty list of reports for each checker."""
    return Profiler(graph).advise(options or ALL_ADVICE)


def advise_by_old_names(
    graph: Graph, run_meta: Message | None = None, tfprof_options: Options | None = None
) -> Message:
    """Call `tf.profiler.advise` with the arguments under their older names."""
    return advise(graph, run_meta, tfprof_options)


def write_op_log(
    graph: Graph | None,
    log_dir: str,
    op_log: Message | None = None,
    run_meta: Message | None = None,
    add_trace: bool = True,
) -> None:
    """Write each op's flops and extra types to `tfprof_log` in `log_dir`, without tracebacks."""
    log = protos.OpLogProto()
    for name, (types, figures) in Profiler(graph, op_log)._rows().items():
        if types[1:] or figures.total_float_ops:
            log.log_entries.add(name=name, float_ops=figures.total_float_ops, types=types[1:])
    file_io.write_string_to_file(os.path.join(log_dir, "tfprof_log"), log.SerializeToString())


class ProfileContext:
    """Lets a program that profiles its sessions run. It traces none, and reports when it ends."""

    def __init__(
        self,
        profile_dir: str,
        trace_steps: Iterable[int] | None = None,
        dump_steps: Iterable[int] | None = None,
        enabled: bool = True,
        debug: bool = False,
    ) -> None:
        self._is_enabled = enabled
        self._requests: list[tuple[str, Options, list[int]]] = []

    @property
    def profiler(self) -> Profiler | None:
        """A profiler of the default graph, unless the context is disabled."""
        return Profiler() if self._is_enabled else None

    def add_auto_profiling(self, cmd: str, options: Options, profile_steps: list[int]) -> None:
        """Ask for a report, which is made once, when the context ends."""
        if self._is_enabled:
            self._requests.append((cmd, options, list(profile_steps)))

    def get_profiles(self, cmd: str) -> dict[int, Message]:
        """Give the report that was asked for at each step."""
        reports = {}
        for command, options, steps in self._requests:
            if command == cmd:
                report = profile(cmd=cmd, options={**options, "output": "none"})
                reports.update(dict.fromkeys(steps, report))
        return reports

    def trace_next_step(self) -> None:
        """Log, the first time, that no step is traced."""
        if self._is_enabled:
            _lacks("traces or dumps from a ProfileContext: give session.run the option FULL_TRACE")

    dump_next_step = trace_next_step

    def __enter__(self) -> Self:
        self.trace_next_step()
        return self

    def __exit__(self, *error: object) -> None:
        for command, options, _ in [] if error[0] else self._requests:
            profile(cmd=command, options=options)
