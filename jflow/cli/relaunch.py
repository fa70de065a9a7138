"""Replacing this process by a plain `python PROGRAM` in which `import tensorflow` gives jflow.

This imports nothing heavy, since the new process imports whatever it needs all over again.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from jflow_2019 import SITE

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def at_once_if_plain() -> None:
    """If this process is `jflow run SCRIPT` without options, go there before jflow is imported."""
    arguments = sys.argv[1:]
    if arguments[:1] != ["run"] or not arguments[1:] or arguments[1].startswith("-"):
        return
    is_module = sys.argv[0] == "-m" and sys.orig_argv[-len(sys.argv)] == "jflow"
    if (is_module or os.path.basename(sys.argv[0]) == "jflow") and os.name == "posix":
        os.execve(sys.executable, command(arguments[1:]), environment())


def environment() -> dict[str, str]:
    entries = [SITE, *filter(None, [os.environ.get("PYTHONPATH")])]
    # `python -m jflow` in a checkout found jflow in the working directory, as a script would not.
    if os.path.abspath(sys.path[0]) == _PACKAGE_PARENT:
        entries.append(_PACKAGE_PARENT)
    return dict(os.environ, PYTHONPATH=os.pathsep.join(entries))


def command(program: Sequence[str], is_module: bool = False) -> list[str]:
    """Keep the `-u` of `python -u -m jflow`, but no option that would hide PYTHONPATH."""
    given = sys.orig_argv[1 : -len(sys.argv)]
    options = list(filter(None, map(_without_isolation, given)))
    return [sys.executable, *options, "-m" if is_module else "--", *program]


def _without_isolation(option: str) -> str:
    """Drop `m`, `E`, `I` and `S` from a group of flags such as `-um`."""
    if not option.startswith("-") or option.startswith("--") or not {*"WX"}.isdisjoint(option):
        return option
    return option.translate(dict.fromkeys(b"mEIS")).removesuffix("-")
