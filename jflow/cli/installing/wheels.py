"""Running pip, and having it download or build one wheel at a time."""

from __future__ import annotations

import dataclasses
import email
import os
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jflow.cli.installing import releases
from jflow_2019 import origins

_BUILD_TOOLS = "setuptools", "wheel", "cython"
# Cython 3, which NumPy 2 needs, no longer takes a file for Python 2 unless it is told to.
_OLD_CYTHON = """
from Cython.Compiler import Options
Options.get_directive_defaults()["language_level"] = 2
"""


class InstallError(Exception):
    pass


class _MissingModuleError(InstallError):
    pass


@dataclasses.dataclass(frozen=True)
class Wheel:
    path: Path
    name: str
    version: str
    requires: tuple[str, ...]
    is_old: bool

    @classmethod
    def read(cls, path: Path) -> Wheel:
        with zipfile.ZipFile(path) as archive:
            names = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
            text = archive.read(min(names, key=len))
        fields = email.message_from_bytes(text)
        name, requires = canonicalize_name(fields["Name"]), fields.get_all("Requires-Dist", [])
        return cls(path, name, fields["Version"], tuple(requires), origins.claims_python_37(text))

    @property
    def is_compiled(self) -> bool:
        return not self.path.stem.endswith("-any")


def needed(requires: Iterable[str], extras: Iterable[str] = ()) -> Iterator[Requirement]:
    """Give those of a distribution's requirements that apply to this Python and these extras."""
    for text in requires:
        try:
            wanted = Requirement(text)
        except InvalidRequirement:  # Old metadata has such bounds as `>=1.0.*`.
            name, semicolon, marker = text.partition(";")
            wanted = Requirement(name.translate(_BOUNDS).split()[0] + semicolon + marker)
        if not wanted.marker or any(wanted.marker.evaluate({"extra": x}) for x in ("", *extras)):
            wanted.marker = None
            yield wanted


_BOUNDS = str.maketrans("(<>=!~", " " * 6)


class Pip:
    def __init__(self, options: Sequence[str], folder: Path) -> None:
        self._options, self.folder = options, folder
        self._tools_lock = threading.Lock()

    def _command(self, verb: str, arguments: Iterable[str]) -> list[str]:
        quiet = "--quiet", "--disable-pip-version-check"
        return [sys.executable, "-m", "pip", verb, *quiet, *self._options, *arguments]

    def _run(self, verb: str, *arguments: str, **variables: str) -> None:
        command, settings = self._command(verb, arguments), os.environ | variables
        done = subprocess.run(
            command, env=settings, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            lines = [line for line in done.stderr.splitlines() if not line.startswith("WARNING")]
            kind = _MissingModuleError if "No module named" in done.stderr else InstallError
            raise kind("\n".join(line[:300] for line in lines[-25:]))

    def _build(self, verb: str, *arguments: str) -> None:
        """An old `setup.py` imports NumPy or Cython undeclared, since pip did not isolate it."""
        try:
            self._run(verb, "--no-deps", *arguments)
        except _MissingModuleError:
            path = os.pathsep.join(filter(None, [self._tools(), os.environ.get("PYTHONPATH")]))
            options = "--no-deps", "--no-build-isolation", "--use-pep517"
            self._run(verb, *options, *arguments, PYTHONPATH=path)

    def _tools(self) -> str:
        """Give a folder with the tools of a build, and leave the environment as it is."""
        folder = self.folder / "tools"
        with self._tools_lock:
            if not folder.exists():
                wanted = (f"{name}{releases.WORKING[name]}" for name in _BUILD_TOOLS)
                self.install("--target", str(folder), *wanted)
                (folder / "sitecustomize.py").write_text(_OLD_CYTHON)
        return str(folder)

    def wheel(self, wanted: str, may_build: bool, takes_newest: bool = False) -> Wheel:
        """An older release with a wheel wins over newer source, unless it `takes_newest`."""
        folder = tempfile.mkdtemp(dir=self.folder)
        only = ["--prefer-binary"] * (not takes_newest) if may_build else ["--only-binary", ":all:"]
        self._build("wheel", "--wheel-dir", folder, *only, "--", wanted)
        return Wheel.read(next(Path(folder).glob("*.whl")))

    def install(self, *arguments: str) -> None:
        self._run("install", "--no-warn-conflicts", "--prefer-binary", *arguments)

    def install_editable(self, source: str) -> None:
        self._build("install", "--editable", source)
