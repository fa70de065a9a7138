"""What `explain` shows of a program on a mesh, as read from what XLA compiled."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from jflow.distributed.variables import fixed_shape, whole_bytes
from jflow.graph.operation import Operation
from jflow.graph.shapes import show
from jflow.ir.primitives import Axes

_KINDS = "all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute|collective-broadcast"
# An asynchronous collective is a start and a done, and only the second has just the result's type.
_COLLECTIVE = re.compile(rf"^\s*(?:ROOT )?\S+ = (.+?) ({_KINDS})(?:-done)?\(", re.MULTILINE)
_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_LISTED_ARRAYS = 4


class Collective(NamedTuple):
    """`nbytes` is the size of the result on each device. One in a loop runs on every trip."""

    kind: str
    nbytes: int
    arrays: list[str]


def collectives(hlo: str) -> list[Collective]:
    found = []
    for types, kind in _COLLECTIVE.findall(hlo):
        arrays = _ARRAY.findall(types)
        bits = sum(
            int(width or 8) * math.prod(int(size) for size in sizes.split(",") if size)
            for _, width, sizes in arrays
        )
        found.append(Collective(kind, bits // 8, [f"{name}[{sizes}]" for name, _, sizes in arrays]))
    return found


def notes(executable: Any, variables: Mapping[Operation, Axes], mesh: Any) -> list[str]:
    lines, held = [], 0
    for op, axes in variables.items():
        if (shape := fixed_shape(op)) is not None:
            share = whole_bytes(op) // math.prod(mesh.shape[n] for names in axes for n in names)
            held += share
            lines.append(f"'{op.name}' {show(shape)}: {_spelled(axes)}, {amount(share)} a device")
    memory = f"each device holds {amount(held)} of variables"
    if (analysis := executable.memory_analysis()) is not None:
        memory += f", and {amount(peak_bytes(analysis))} in all during the step"
    lines.append(memory)
    for kind, nbytes, arrays in collectives(executable.as_text()):
        more = len(arrays) - _LISTED_ARRAYS
        listed = ", ".join(arrays[:_LISTED_ARRAYS]) + f" and {more} more" * (more > 0)
        lines.append(f"{kind} of {amount(nbytes)}: {listed}")
    return lines


def peak_bytes(analysis: Any) -> int:
    arguments = analysis.argument_size_in_bytes - analysis.alias_size_in_bytes
    return arguments + analysis.output_size_in_bytes + analysis.temp_size_in_bytes


def _spelled(axes: Axes) -> str:
    if not any(axes):
        return "replicated"
    return f"sharded ({', '.join('+'.join(names) or 'None' for names in axes)})"


def amount(nbytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= scale:
            return f"{nbytes / scale:.4g} {unit}"
    return f"{nbytes:.0f} B"
