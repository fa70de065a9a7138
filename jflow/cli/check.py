"""List the TensorFlow names that jflow lacks, and any Python 2 syntax, without running anything."""

from __future__ import annotations

import argparse
import functools
import importlib.util
import json
import os
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jflow.compat import namespaces, python2, refusals, usage

_SUFFIXES = (".py", ".ipynb")
_SKIPPED_FOLDERS = ("site-packages", "node_modules", "__pycache__")
_MAGIC = re.compile(r"^([ \t]*)(?:(?:\w+ *= *)?(?:%[a-zA-Z]|![^=]).*|\?.*|[\w.]+\?+)$", re.M)
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun", "%%writefile")


class Finding(NamedTuple):
    line: int
    text: str
    is_problem: bool = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a script, a notebook or a directory"
    )
    parser.epilog = "The exit status is 0 if all is well, 1 for problems and 2 for a bad PATH."


def main(arguments: argparse.Namespace) -> int:
    files: list[Path] = []
    for path in arguments.paths:
        found = list(_files(path))
        if not found:
            fault = "holds no .py or .ipynb file" if path.exists() else "does not exist"
            print(f"jflow check: {path} {fault}.", file=sys.stderr)
            return 2
        files += found
    problems = 0
    for file in dict.fromkeys(files):
        for place, finding in _check_file(file):
            print(f"{place}: {'' if finding.is_problem else 'note: '}{finding.text}")
            problems += finding.is_problem
    print(f"{_count(problems, 'problem')} in {_count(len(set(files)), 'file')}.")
    return 1 if problems else 0


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _files(path: Path) -> Iterator[Path]:
    if path.exists() and not path.is_dir():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SKIPPED_FOLDERS)
        yield from (Path(folder, n) for n in sorted(names) if n.endswith(_SUFFIXES) and n[0] != ".")


def _notebook_lines(content: bytes) -> Iterator[tuple[str, str]]:
    """Give the place and the text of each line of Python, with IPython's commands blanked."""
    notebook = json.loads(content)
    cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
    for index, cell in enumerate(cells, 1):
        code = "".join(cell.get("source") or cell.get("input") or "")
        if code.startswith(_PYTHON_CELL_MAGICS):
            code = "#" + code
        if cell["cell_type"] == "code" and not code.startswith("%%"):
            lines = _MAGIC.sub(r"\1pass", "\n".join(code.splitlines())).split("\n")
            yield from ((f"cell {index}:{number}", line) for number, line in enumerate(lines, 1))


def _check_file(file: Path) -> list[tuple[str, Finding]]:
    try:
        content = file.read_bytes()
        if file.suffix != ".ipynb":
            return _check_script(file, content)
        lines = list(_notebook_lines(content))
    except OSError as error:
        return [(str(file), Finding(0, f"cannot be read: {error.strerror}"))]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return [(str(file), Finding(0, f"is not a valid notebook: {error}"))]
    findings = _check("\n".join(line for _, line in lines))
    return [(f"{file}:{lines[finding.line - 1][0]}", finding) for finding in findings]


def _check_script(file: Path, content: bytes) -> list[tuple[str, Finding]]:
    try:
        source = importlib.util.decode_source(content)
    except (SyntaxError, UnicodeError) as error:
        fault = (
            f"Python cannot read this file's encoding ({error}). Save it as UTF-8, not as UTF-16 "
            "or a Windows code page, or name its encoding in a `# coding:` line"
        )
        return [(str(file), Finding(0, fault))]
    return [(f"{file}:{finding.line}", finding) for finding in _check(source)]


def _check(source: str) -> list[Finding]:
    tree, rejected = python2.parse(source)
    findings = {Finding(*problem) for problem in rejected}
    for use in usage.find_uses(tree) if tree else ():
        if fault := _fault(use.path):
            text, is_refusal = fault
            is_harmless = use.is_guarded or (is_refusal and use.is_import)
            findings.add(Finding(use.line, text, not is_harmless))
    return sorted(findings)


@functools.cache
def _fault(path: str) -> tuple[str, bool] | None:
    """Say what is wrong with a dotted name, and whether jflow refuses it rather than lacks it."""
    value: Any = importlib.import_module("jflow")
    parts = path.split(".")
    for count, name in enumerate(parts[1:], 2):
        # The attributes of an instance, such as FLAGS, may be made as the program runs.
        if not isinstance(value, types.ModuleType | type):
            return None
        try:
            value = namespaces.public_attribute(value, name)
        except AttributeError:
            return f"jflow lacks {'.'.join(parts[:count])}", False
    return (refusals.explain(value), True) if isinstance(value, refusals.Refusal) else None
