"""The dictionaries that say what a profile counts and shows."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

Options = Mapping[str, Any]
"""A name from `DEFAULTS` for each number, flag, text or list of patterns."""

DEFAULTS: Options = {
    "max_depth": 100,
    **dict.fromkeys(["min_bytes", "min_micros", "min_params", "min_float_ops"], 0),
    "min_occurrence": 0,
    "order_by": "name",
    "account_type_regexes": [".*"],
    "start_name_regexes": [".*"],
    "trim_name_regexes": [],
    "show_name_regexes": [".*"],
    "hide_name_regexes": [],
    "account_displayed_op_only": False,
    "select": ["micros"],
    "step": -1,
    "output": "stdout",
}
TRAINABLE = "_trainable_variables"


def _preset(*select: str, **changes: object) -> dict[str, Any]:
    whole = {"max_depth": 10000, "account_displayed_op_only": True, "select": list(select)}
    return copy.deepcopy({**DEFAULTS, **whole, **changes})


class ProfileOptionBuilder:
    """Makes the options of a profile, by a chain of calls that ends in `build`."""

    def __init__(self, options: Options | None = None) -> None:
        self._options = copy.deepcopy(dict(DEFAULTS if options is None else options))

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        """Give the options that count the elements of trainable variables."""
        return _preset("params", account_type_regexes=[TRAINABLE])

    @staticmethod
    def float_operation() -> dict[str, Any]:
        """Give the options that count floating-point operations."""
        return _preset("float_ops", min_float_ops=1, order_by="float_ops")

    @staticmethod
    def time_and_memory(
        min_micros: int = 1,
        min_bytes: int = 1,
        min_accelerator_micros: int = 0,
        min_cpu_micros: int = 0,
        min_peak_bytes: int = 0,
        min_residual_bytes: int = 0,
        min_output_bytes: int = 0,
    ) -> dict[str, Any]:
        """Give the options that list what a traced run spent."""
        builder = ProfileOptionBuilder(_preset("micros", "bytes", order_by="micros"))
        builder.with_min_execution_time(min_micros, min_accelerator_micros, min_cpu_micros)
        builder.with_min_memory(min_bytes, min_peak_bytes, min_residual_bytes, min_output_bytes)
        return builder.build()

    def build(self) -> dict[str, Any]:
        """Give a copy of the options so far."""
        return copy.deepcopy(self._options)

    def _with(self, **changes: object) -> Self:
        given = {name: copy.copy(value) for name, value in changes.items() if value is not None}
        self._options.update(given)
        return self

    def with_max_depth(self, max_depth: int) -> Self:
        """Show no more than this many levels of scopes."""
        return self._with(max_depth=max_depth)

    def with_min_memory(
        self,
        min_bytes: int = 0,
        min_peak_bytes: int = 0,
        min_residual_bytes: int = 0,
        min_output_bytes: int = 0,
    ) -> Self:
        """Set the bounds on memory, which hide nothing, since none is measured."""
        self._with(min_bytes=min_bytes, min_peak_bytes=min_peak_bytes)
        return self._with(min_residual_bytes=min_residual_bytes, min_output_bytes=min_output_bytes)

    def with_min_execution_time(
        self, min_micros: int = 0, min_accelerator_micros: int = 0, min_cpu_micros: int = 0
    ) -> Self:
        """Hide what took less than `min_micros`."""
        self._with(min_micros=min_micros, min_cpu_micros=min_cpu_micros)
        return self._with(min_accelerator_micros=min_accelerator_micros)

    def with_min_parameters(self, min_params: int) -> Self:
        """Hide what has fewer parameters."""
        return self._with(min_params=min_params)

    def with_min_occurrence(self, min_occurrence: int) -> Self:
        """Hide the op types of which the graph has fewer."""
        return self._with(min_occurrence=min_occurrence)

    def with_min_float_operations(self, min_float_ops: int) -> Self:
        """Hide what does less arithmetic."""
        return self._with(min_float_ops=min_float_ops)

    def with_accounted_types(self, account_type_regexes: list[str]) -> Self:
        """Count only the ops whose type matches one of the patterns."""
        return self._with(account_type_regexes=account_type_regexes)

    def with_node_names(
        self,
        start_name_regexes: list[str] | None = None,
        show_name_regexes: list[str] | None = None,
        hide_name_regexes: list[str] | None = None,
        trim_name_regexes: list[str] | None = None,
    ) -> Self:
        """Choose by name where the tree starts, what it shows and hides, and where it is cut."""
        self._with(start_name_regexes=start_name_regexes, show_name_regexes=show_name_regexes)
        return self._with(hide_name_regexes=hide_name_regexes, trim_name_regexes=trim_name_regexes)

    def account_displayed_op_only(self, is_true: bool) -> Self:
        """Say whether the totals leave out what is hidden."""
        return self._with(account_displayed_op_only=is_true)

    def with_empty_output(self) -> Self:
        """Print nothing."""
        return self._with(output="none")

    def with_stdout_output(self) -> Self:
        """Print the report."""
        return self._with(output="stdout")

    def with_file_output(self, outfile: str) -> Self:
        """Write the report to a file."""
        return self._with(output=f"file:outfile={outfile}")

    def with_timeline_output(self, timeline_file: str) -> Self:
        """Write a Chrome trace of each step, to this name followed by `_` and the step."""
        return self._with(output=f"timeline:outfile={timeline_file}")

    def with_pprof_output(self, pprof_file: str) -> Self:
        """Ask for a pprof file, of which a profile logs that it has none."""
        return self._with(output=f"pprof:outfile={pprof_file}")

    def order_by(self, attribute: str) -> Self:
        """Sort by "name", "params", "float_ops", "micros" or "occurrence"."""
        return self._with(order_by=attribute)

    def select(self, attributes: list[str]) -> Self:
        """Choose the figures to print."""
        return self._with(select=attributes)

    def with_step(self, step: int) -> Self:
        """Take the times of one step, or with -1 the mean of all."""
        return self._with(step=step)


PARAMETER_OPTIONS = ProfileOptionBuilder.trainable_variables_parameter()
FLOP_OPTIONS = ProfileOptionBuilder.float_operation()
TIME_OPTIONS = _preset("micros", "bytes", min_micros=1, min_bytes=1)
ALL_ADVICE: Options = {
    f"{kind}Checker": {}
    for kind in ("ExpensiveOperation", "AcceleratorUtilization", "Job", "Operation")
}
