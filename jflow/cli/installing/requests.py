"""Reading what the user asks for, from arguments and requirements files."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shlex
from collections.abc import Sequence

import pip_requirements_parser as parser
from packaging.requirements import Requirement

from jflow.cli.installing.wheels import InstallError

_FILE_OPTIONS = {"requirements", "constraints"}


@dataclasses.dataclass(frozen=True)
class Request:
    requirement: Requirement | None
    place: str
    """Who asks for it: a line of a file, or another package."""
    source: str | None = None
    """A folder, file or address that is installed as it is."""
    is_editable: bool = False
    is_constraint: bool = False


def from_arguments(words: Sequence[str], editables: Sequence[str]) -> list[Request]:
    try:
        plain = [parser.build_install_req(word, None) for word in words]
        lines = [*plain, *(parser.build_editable_req(word, None) for word in editables)]
    except parser.InstallationError as error:
        raise InstallError(str(error)) from None
    return [_request(line, "the command line") for line in lines if line.match_marker()]


def from_file(path: str, is_constraint: bool = False) -> tuple[list[Request], list[str]]:
    """Give the requests of a file and of those that it includes, and its options for pip."""
    if not os.path.isfile(path):
        raise InstallError(f"{path} is not a file.")
    try:
        file = parser.RequirementsFile.from_file(path, include_nested=True)
    except (parser.InstallationError, UnicodeError, RecursionError) as error:
        raise InstallError(f"{path} cannot be read: {error}") from None
    for line in file.invalid_lines:
        advice = " It looks like conda's: write name==version." * bool(
            re.search(r"\w=\w", line.line)
        )
        raise InstallError(f"{_place(line)}: {line.line!r} is not a requirement.{advice}")
    for line in file.requirements:
        if line.hash_options:
            raise InstallError(
                f"{_place(line)}: --hash cannot be checked, since a pin may have to move. "
                "Install from a copy without the hashes."
            )
    options = [word for each in file.options for word in _for_pip(each)]
    requests = [
        _request(line, _place(line), is_constraint)
        for line in file.requirements
        if line.match_marker()
    ]
    return requests, options


def _for_pip(line: parser.OptionLine) -> list[str]:
    if _FILE_OPTIONS & line.options.keys():
        return []
    if links := line.options.get("find_links"):
        places = [os.path.expandvars(link) for link in links]
        beside = [os.path.join(os.path.dirname(line.filename), place) for place in places]
        return [f"--find-links={x if os.path.exists(x) else y}" for x, y in zip(beside, places)]
    return list(map(os.path.expandvars, shlex.split(line.line)))


def _place(line: parser.RequirementLineMixin) -> str:
    return f"{line.filename}:{line.line_number}"


def _request(line: parser.InstallRequirement, place: str, is_constraint: bool = False) -> Request:
    source = os.path.expandvars(line.link.url) if line.link else None
    requirement = None
    with contextlib.suppress(ValueError):
        requirement = line.req and Requirement(str(line.req))
    if source and line.extras and not requirement:
        source += f"[{','.join(line.extras)}]"
    return Request(
        requirement, place, source, line.is_editable, is_constraint or line.is_constraint
    )
