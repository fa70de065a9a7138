"""The options of `jflow run` that spread a script over many processes."""

from __future__ import annotations

import argparse
import json
import os

from jflow.cli.launcher import Environments, Launcher
from jflow.distributed import addresses, credentials
from jflow.distributed.hosts import job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many hosts").add_argument
    add("--processes", type=int, metavar="N", help="run the script in N processes, on one mesh")
    add("--coordinator", metavar="HOST:PORT", help="where process 0 of a cluster listens")
    add("--process-id", type=int, metavar="I", help="which of a cluster's processes this is")
    add("--detect", choices=job.DETECTORS, help="ask this scheduler for the three options above")
    add("--own-data", action="store_true", help="each process feeds only its share of a batch")
    add("--max-restarts", type=int, default=0, metavar="K", help="start again after a failure")


def is_wanted(arguments: argparse.Namespace) -> bool:
    """Check the options, and say whether they need a launcher."""
    count, index, refuse = arguments.processes, arguments.process_id, arguments.usage_error
    if arguments.detect and (count, index, arguments.coordinator) != (None,) * 3:
        refuse("--detect replaces --processes, --coordinator and --process-id")
    if (count is not None and count < 1) or arguments.max_restarts < 0:
        refuse("--processes must be 1 or more, and --max-restarts 0 or more")
    if arguments.coordinator is not None or index is not None:
        if None in (arguments.coordinator, index, count) or not 0 <= index < count:
            refuse("a cluster needs --coordinator, --processes N and a --process-id below N")
        addresses.split(arguments.coordinator)
    if arguments.own_data and not (count or arguments.detect):
        refuse("--own-data needs --processes or --detect")
    wanted = bool(count or arguments.detect or arguments.max_restarts)
    if wanted and os.name != "posix":
        refuse("jobs of several processes are not supported on this system")
    return wanted


def launch(arguments: argparse.Namespace, command: list[str], environment: dict[str, str]) -> int:
    # A set of strings must have the same order on every host, since scripts build graphs from them.
    shared = {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"} | environment
    if not (arguments.coordinator or arguments.detect):
        shared.setdefault(credentials.SECRET, credentials.new_secret())

    def member(**place: object) -> dict[str, str]:
        return shared | {job.SWITCH: json.dumps({"own_data": arguments.own_data, **place})}

    def plan() -> Environments:
        if arguments.detect:
            return {"": member(detect=arguments.detect)}
        if not arguments.processes:
            return {"": environment}
        count, address = arguments.processes, arguments.coordinator or addresses.unused()
        return {
            f"[{index}] ": member(coordinator=address, processes=count, process_id=index)
            for index in ([arguments.process_id] if arguments.coordinator else range(count))
        }

    return Launcher(command, plan).run(arguments.max_restarts)
