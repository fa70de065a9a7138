"""Python 2, for a project's own code: `jflow run --python2`.

`syntax.py` turns its text into Python 3 with the same lines. `rewriting.py` then gives the tree
Python 2's meaning, through the helpers of `runtime.py`.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

SWITCH = "JFLOW_PYTHON2"
RUNTIME = "__python2__"
ADVICE = "run it with `jflow run --python2`"

_STANDARD = os.path.dirname(os.__file__) + os.sep


def is_on() -> bool:
    return os.environ.get(SWITCH, "") not in ("", "0")


def may_apply(path: str) -> bool:
    """Rule out what is installed, whether or not its installer has left a list of its files."""
    is_installed = {"site-packages", "dist-packages"} & set(path.split(os.sep))
    return not (is_installed or path.startswith(_STANDARD))


def applies_to(path: str) -> bool:
    return is_on() and may_apply(path)


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """Allow for a sum of a thousand terms, which is a tree of that depth."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 20_000)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
