"""The options of `jflow run` that spread a script over many devices."""

from __future__ import annotations

import argparse
import json
import re
from typing import Any

from jflow.distributed import devices, strategy

_UNITS = {"": 1, "K": 1e3, "M": 1e6, "G": 1e9}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many devices").add_argument
    add("--mesh", help="the mesh of every session, such as data=4,model=2, or auto")
    add("--devices", type=_count, metavar="N", help="divide the CPU into N virtual devices")
    add(
        "--shard",
        type=_rule,
        action="append",
        metavar="PATTERN=AXES",
        help="shard the variables with such names, as in 'dense.*/kernel=None,model'",
    )
    add("--fsdp", action="store_true", help="shard variables and their slots over the data axis")
    add("--gradient-dtype", choices=strategy.GRADIENT_DTYPES, help="send gradients in 16 bits")
    add("--memory-limit", type=_size, metavar="BYTES", help="for each device under auto, as in 8G")


def environment(arguments: argparse.Namespace) -> dict[str, str]:
    """Give the variables through which the script, and its child processes, get these options."""
    options = {
        "mesh": arguments.mesh,
        "rules": dict(arguments.shard or ()),
        "fsdp": arguments.fsdp,
        "gradient_dtype": arguments.gradient_dtype,
        "memory_limit": arguments.memory_limit,
    }
    found = {devices.COUNT_SWITCH: str(arguments.devices)} if arguments.devices else {}
    if not any(options.values()):
        return found
    if not arguments.mesh:
        arguments.usage_error("--shard, --fsdp, --gradient-dtype and --memory-limit need --mesh")
    try:
        strategy.Strategy(**options)
    except ValueError as error:
        arguments.usage_error(str(error))
    return found | {strategy.SWITCH: json.dumps(options)}


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a count of 1 or more")
    return int(text)


def _rule(text: str) -> tuple[str, list[Any]]:
    pattern, _, axes = text.rpartition("=")
    if not pattern:
        raise argparse.ArgumentTypeError(f"'{text}' is not a rule such as embedding=model")
    return pattern, [None if axis in ("", "None") else axis.split("+") for axis in axes.split(",")]


def _size(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*)([KMG]?)B?", text.upper())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 500M or 16G")
    return float(match[1]) * _UNITS[match[2]]
