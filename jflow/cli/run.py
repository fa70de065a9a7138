"""Run a Python program in which `import tensorflow` gives jflow.

This process becomes a plain `python PROGRAM`, so the arguments, `sys.path`, signals, tracebacks
and exit status are Python's own, and the program can still set OMP_NUM_THREADS before NumPy loads.
The alias comes from `jflow_2019/site/` on PYTHONPATH, which child processes inherit.
Only a job of several processes, or one that may restart, keeps a launcher above it.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys

from jflow.cli import host_options, mesh_options, relaunch
from jflow.formats.checkpoints import store
from jflow.graph import precision
from jflow_2019 import python2, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] (SCRIPT | -m MODULE) [ARGUMENTS ...]"
    parser.set_defaults(usage_error=parser.error)
    parser.add_argument(
        "--python2",
        action="store_true",
        help="read the script and the project's own modules as Python 2",
    )
    parser.add_argument(
        "--no-numpy-aliases",
        action="store_true",
        help="give the program today's NumPy, without np.float or the rest of NumPy 1's behaviour",
    )
    parser.add_argument(
        "--checkpoint-format",
        choices=store.WRITERS,
        help="TensorFlow reads both; only jflow, the default, can also be read by orbax",
    )
    parser.add_argument(
        "--precision",
        choices=precision.MANTISSA_BITS,
        help="round the operands of float32 products and convolutions, for an accelerator's speed",
    )
    parser.add_argument(
        "--profile",
        action="store_true",
        help="end with the time spent in each tier, and what was compiled and why",
    )
    mesh_options.add_arguments(parser)
    host_options.add_arguments(parser)
    parser.add_argument("-m", dest="module", action="store_true", help="run a module, by its name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script and its arguments")


def main(arguments: argparse.Namespace) -> int:
    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not program:
        arguments.usage_error("name a script, or a module after -m")
    environment = relaunch.environment()
    if arguments.python2:
        environment[python2.SWITCH] = "1"
    if arguments.no_numpy_aliases:
        environment[table.SWITCH] = "0"
    if arguments.checkpoint_format:
        environment[store.SWITCH] = arguments.checkpoint_format
    if arguments.precision:
        environment[precision.SWITCH] = arguments.precision
    if arguments.profile:
        environment["JFLOW_PROFILE"] = "1"  # Read by jflow_2019/startup.py.
    environment.update(mesh_options.environment(arguments))
    command = relaunch.command(program, arguments.module)
    if host_options.is_wanted(arguments):
        return host_options.launch(arguments, command, environment)
    if os.name != "posix":
        return subprocess.call(command, env=environment)
    os.execve(sys.executable, command, environment)
