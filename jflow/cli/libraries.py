"""Asking the installed libraries for names, in a Python that cannot see the project."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jflow_2019
from jflow_2019 import python2
from jflow_2019.lookup import Answer

_PROGRAM = """
import json, sys
sys.path[:], names = json.load(sys.stdin)
from jflow_2019 import lookup
lookup.main(names, sys.argv[1])
"""
_DISTRIBUTIONS = """
    Bio=biopython Crypto=pycryptodome IPython=ipython OpenGL=PyOpenGL PIL=pillow attr=attrs
    absl=absl-py builtins=future bs4=beautifulsoup4 community=python-louvain cv2=opencv-python
    dateutil=python-dateutil dotenv=python-dotenv git=GitPython Levenshtein=python-Levenshtein
    mpl_toolkits=matplotlib past=future pkg_resources=setuptools progressbar=progressbar2
    pylab=matplotlib serial=pyserial skimage=scikit-image sklearn=scikit-learn skvideo=scikit-video
    sonnet=dm-sonnet tree=dm-tree yaml=pyyaml zmq=pyzmq
"""


def distribution_name(module: str) -> str:
    names = dict(entry.split("=") for entry in _DISTRIBUTIONS.split())
    return names.get(module, re.sub("[_.]", "-", module))


def look_up(names: Sequence[str], project: Sequence[Path]) -> dict[str, Answer]:
    """Give an answer for each dotted name that today's libraries lack."""
    answers: dict[str, Answer | None] = {}
    search_path = [entry for entry in sys.path if not _is_in(Path(entry).resolve(), project)]
    search_path.append(str(Path(jflow_2019.__file__).parents[1]))
    while waiting := [name for name in names if name not in answers]:
        with tempfile.TemporaryDirectory() as folder:
            (report := Path(folder, "answers")).touch()
            done = subprocess.run(
                [sys.executable, "-I", "-c", _PROGRAM, report],
                input=json.dumps([search_path, waiting]).encode(),
                capture_output=True,
                cwd=folder,
                env={**os.environ, python2.SWITCH: "0"},
            )
            found = [json.loads(line) for line in report.read_text().splitlines()]
        answers.update((name, each and Answer(*each)) for name, each in zip(waiting, found))
        package = waiting[0].partition(".")[0]
        if any(name.partition(".")[0] == package for name in waiting[len(found) :]):
            crash = Answer("broken", package, f"Python ended with status {done.returncode}")
            answers.update((name, crash) for name in waiting if name.partition(".")[0] == package)
    return {name: answer for name, answer in answers.items() if answer}


def _is_in(entry: Path, project: Sequence[Path]) -> bool:
    """A project's folder may hold its environment, which stays on the path."""
    if not python2.may_apply(f"{entry}{os.sep}"):
        return False
    return entry == Path.cwd() or any(map(entry.is_relative_to, project))
