"""Remembering the line of the user's program that built an op."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
from types import CodeType
from typing import Any

import jflow_2019

_LIBRARY = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__)
# Old code divides tensors through helpers, which stand in for the user's own line.
_HIDDEN = (*_LIBRARY, os.path.dirname(jflow_2019.__file__) + os.sep)

Line = tuple[CodeType, int] | None


def user_line() -> Line:
    """Find the innermost caller that is not part of jflow."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_HIDDEN):
        frame = frame.f_back
    return None if frame is None else (frame.f_code, frame.f_lineno)


def is_called_by_user() -> bool:
    """Say whether the function that asks was called from outside jflow."""
    return not sys._getframe(2).f_code.co_filename.startswith(_LIBRARY)


def as_frame(line: Line) -> tuple[str, int, str, str]:
    """Give the file, line number, function and text."""
    if line is None:
        return "<unknown>", 0, "<unknown>", ""
    code, number = line
    text = linecache.getline(code.co_filename, number).strip()
    return code.co_filename, number, code.co_name, text


def describe(line: Line, verb: str = "built") -> str:
    """Write the lines of an error message that point into the user's program."""
    if line is None:
        return ""
    path, number, function, text = as_frame(line)
    return f"\n  {verb} at {path}:{number}, in {function}" + (f"\n    {text}" if text else "")


def without_lines(message: str) -> str:
    """Take out of a message all that `describe` put in."""
    return re.sub(r"\n +(?:built|called) at .*:\d+, in .*(?:\n {4}.*)?", "", message)
