"""Install a TensorFlow 1 project's requirements, with jflow in TensorFlow's place.

Afterwards every Python of this environment starts as under `jflow run`.
"""

from __future__ import annotations

import argparse
import importlib

_INDEX_OPTIONS = [("-i", "--index-url"), ("--extra-index-url",), ("-f", "--find-links")]
_INDEX_OPTIONS += [("--trusted-host",)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("verb", choices=["install"])
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="as for pip")
    for names in ("-r", "--requirement"), ("-c", "--constraint"), ("-e", "--editable"):
        parser.add_argument(*names, action="append", default=[], metavar="PATH")
    for option in _INDEX_OPTIONS:
        passed_on = f"{option[-1]}={{}}".format
        parser.add_argument(*option, action="append", dest="options", type=passed_on, metavar="URL")
    for flag in "--no-index", "--no-cache-dir", "--pre":
        parser.add_argument(flag, action="append_const", dest="options", const=flag)
    parser.add_argument("-q", "--quiet", action="count", help="pip is quiet anyway")
    parser.add_argument(
        "-U",
        "--upgrade",
        action="store_true",
        help="replace what is installed, if it is not jflow's",
    )


def main(arguments: argparse.Namespace) -> int:
    return importlib.import_module("jflow.cli.installing.install").install(arguments)
