"""The table of subcommands.

Each is a module with `add_arguments(parser)` and `main(arguments)`, which returns the exit status.
The first line of its docstring is its help.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import sys

from jflow.cli import check, convert, export, inspect, pip, run
from jflow.graph import errors
from jflow.platform import versions

_COMMANDS = {
    "run": run,
    "pip": pip,
    "check": check,
    "convert": convert,
    "inspect": inspect,
    "export": export,
}


def _version() -> str:
    try:
        own = importlib.metadata.version("jflow")
    except importlib.metadata.PackageNotFoundError:
        own = "from source"
    return f"jflow {own} (TensorFlow {versions.VERSION} API)"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("jflow", description="Run TensorFlow 1 programs on JAX.")
    parser.add_argument("--version", action="version", version=_version())
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(
            commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "pip" and not any(word.startswith("-") for word in rest):
        arguments.packages = [*arguments.packages, *rest]  # Those that follow an option.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        return _COMMANDS[arguments.command].main(arguments)
    except errors.OpError as error:
        print(f"jflow {arguments.command}: {error}", file=sys.stderr)
        return 1
