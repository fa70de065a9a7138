"""List the missing names and modules of a program, and any Python 2, without running it."""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jflow.cli import libraries
from jflow.cli.project import Project, has_relative, walk
from jflow.compat import namespaces, python2, refusals, usage
from jflow_2019 import compiling
from jflow_2019.python2 import ADVICE, deep_recursion, is_on

_SUFFIXES = (".py", ".ipynb")
_PYTHON_2 = "Python 2 "
_MAGIC = re.compile(r"^([ \t]*)(?:(?:\w+ *= *)?(?:%[a-zA-Z]|![^=]).*|\?.*|[\w.]+\?+)$", re.M)
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun", "%%writefile")


class Finding(NamedTuple):
    line: int
    text: str
    is_problem: bool = True


class Program(NamedTuple):
    """What has been read from one file."""

    findings: list[Finding]
    uses: list[usage.Use]
    places: list[str] = []
    """For a notebook, the cell and line of each line."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a script, a notebook or a directory"
    )
    parser.add_argument(
        "--python2",
        action="store_true",
        help="check for `jflow run --python2`, which accepts Python 2",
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
    programs = {file: _read(file) for file in files}
    project = Project(arguments.paths, {file: x.uses for file, x in programs.items()})
    answers = libraries.look_up(project.foreign_names(), project.folders)
    accepts_python2 = arguments.python2 or is_on()
    problems: list[str] = []
    for file, program in programs.items():
        for line, text, is_problem in _findings(file, program, project, answers):
            if not (accepts_python2 and text.startswith(_PYTHON_2)):
                place = f":{program.places[line - 1] if program.places else line}" if line else ""
                print(f"{file}{place}: {'' if is_problem else 'note: '}{text}")
                problems += [text] * is_problem
    summary = f"{_count(len(problems), 'problem')} in {_count(len(programs), 'file')}."
    if any(text.startswith(_PYTHON_2) for text in problems):
        summary += f" This is Python 2: {ADVICE}, and check it with `jflow check --python2`."
    print(summary)
    return 1 if problems else 0


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _files(path: Path) -> Iterator[Path]:
    if path.exists() and not path.is_dir():
        yield path
    yield from (file for file in walk(path) if file.suffix in _SUFFIXES)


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


def _read(file: Path) -> Program:
    try:
        content = file.read_bytes()
    except OSError as error:
        return Program([Finding(0, f"cannot be read: {error.strerror}")], [])
    if file.suffix != ".ipynb":
        try:
            return _parse(compiling.decode(content, str(file)))
        except SyntaxError as error:
            return Program([Finding(0, error.msg)], [])
    try:
        lines = list(_notebook_lines(content))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return Program([Finding(0, f"is not a valid notebook: {error}")], [])
    program = _parse("\n".join(line for _, line in lines))
    return program._replace(places=[place for place, _ in lines])


def _parse(source: str) -> Program:
    try:
        with deep_recursion():
            tree, constructs = python2.parse(source)
            uses = usage.find_uses(tree)
    except (SyntaxError, ValueError) as error:
        line = min(getattr(error, "lineno", None) or 1, source.count("\n") + 1)
        return Program([Finding(line, f"syntax error: {error.args[0]}")], [])
    return Program([Finding(line, f"{_PYTHON_2}syntax: {name}") for line, name in constructs], uses)


def _findings(
    file: Path, program: Program, project: Project, answers: dict[str, libraries.Answer]
) -> list[Finding]:
    findings, reported = set(program.findings), set[str]()
    for use in sorted(program.uses):
        package = use.path.partition(".")[0]
        if package == usage.TENSORFLOW:
            if fault := _fault(use.path):
                text, is_refusal = fault
                is_harmless = use.is_guarded or (is_refusal and use.is_import)
                findings.add(Finding(use.line, text, not is_harmless))
        elif finding := _foreign_finding(file, use, project, answers):  # noqa: SIM102
            # One missing module or name is one problem, however often a file uses it.
            if finding.text not in reported:
                findings.add(finding)
                reported.add(finding.text)
    return sorted(findings)


def _foreign_finding(
    file: Path, use: usage.Use, project: Project, answers: dict[str, libraries.Answer]
) -> Finding | None:
    package = use.path.partition(".")[0]
    if use.is_guarded:
        return None
    if not package:
        is_there = has_relative(file, use.path)
        return None if is_there else Finding(use.line, f"the project has no module {use.path}")
    if package == "__builtin__" and use.path.count(".") and not use.is_import:
        return Finding(use.line, f"{_PYTHON_2}name: {use.path.partition('.')[2]}")
    if use.is_import and project.is_implicitly_relative(file, package):
        return Finding(use.line, f"{_PYTHON_2}import: {package} is relative to its package")
    if project.owns(package) or use.path not in answers:
        return None
    kind, name, detail = answers[use.path]
    if kind == "uninstalled":
        # A use without an import follows one that is guarded.
        advice = f"Try `jflow pip install {libraries.distribution_name(name)}`"
        return Finding(use.line, f"{name} is not installed. {advice}") if use.is_import else None
    texts = {
        "restored": f"{name} has been removed, and `jflow run` restores it",
        "python2": f"{_PYTHON_2}name: {name}",
        "missing": f"{name} does not exist in {detail}",
        "broken": f"{name} cannot be imported: {detail}",
    }
    return Finding(use.line, texts[kind], kind != "restored")


@functools.cache
def _fault(path: str) -> tuple[str, bool] | None:
    """Say what is wrong with a dotted name, and whether jflow refuses it rather than lacks it."""
    value: Any = importlib.import_module("jflow")
    parts = ["tf", *path.split(".")[1:]]
    for count, name in enumerate(parts[1:], 2):
        # The attributes of an instance, such as FLAGS, may be made as the program runs.
        if not isinstance(value, types.ModuleType | type):
            return None
        try:
            value = namespaces.public_attribute(value, name)
        except AttributeError:
            return f"jflow lacks {'.'.join(parts[:count])}", False
    return (refusals.explain(value), True) if isinstance(value, refusals.Refusal) else None
