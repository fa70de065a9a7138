"""Parsing a program that may be written in Python 2."""

from __future__ import annotations

import ast
import re
import warnings

# What each construct is called, its pattern, and Python 3 that mentions the same names.
_REPAIRS = [
    ("print statement", r"\bprint\b\s*(>>|(?=[^\s(=,.)]))", "_ = "),
    ("exec statement", r"\bexec\b\s*(?=[^\s(=,.)])", "_ = "),
    ("`except Error, name`", r"(\bexcept\b\s*(?:\(.*\)|[\w.]+))\s*,\s*(\w+\s*:)", r"\1 as \2"),
    ("`raise Error, message`", r"\braise\s+(?=[\w.]+\s*,)", "_ = "),
    ("<> operator", r"<>", "!="),
    ("backticks", r"`([^`]*)`", r"repr(\1)"),
    ("long integer", r"\b(\d+|0[xX][\da-fA-F]+)[lL]\b", r"\1"),
    ("octal without 0o", r"(?<![\w.])0+([1-7][0-7]*)\b", r"0o\1"),
    ("ur string", r"\b[uU][rR](?=['\"])", "r"),
    ("tuple parameter", r"(\blambda\b[\w\s,]*|\bdef\s+\w+\s*\([\w\s,]*)\(([\w\s,]+)\)", r"\1 \2"),
    ("`async` as a name", r"\basync\b(?!\s+(def|for|with)\b)", "async_"),
]


def parse(source: str) -> tuple[ast.Module | None, list[tuple[int, str]]]:
    """Return the tree, and the line and description of everything that Python 3 rejects.

    Each Python 2 construct is rewritten so that parsing can go on. After any other syntax error
    there is no tree.
    """
    lines = source.split("\n")
    problems: list[tuple[int, str]] = []
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse("\n".join(lines)), problems
        except (SyntaxError, ValueError) as error:
            number = min(getattr(error, "lineno", None) or 1, len(lines))
            if isinstance(error, IndentationError) and any("\t" in line for line in lines):
                lines = [line.expandtabs() for line in lines]
                construct: str | None = "tabs mixed with spaces"
            else:
                construct = _repair(lines, number - 1)
            if construct is None:
                return None, [*problems, (number, f"syntax error: {error.args[0]}")]
            problems.append((number, f"Python 2 syntax: {construct}"))


def _repair(lines: list[str], index: int) -> str | None:
    for construct, pattern, replacement in _REPAIRS:
        lines[index], count = re.subn(pattern, replacement, lines[index])
        if count:
            return construct
    return None
