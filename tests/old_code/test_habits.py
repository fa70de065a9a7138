"""Old code gets from today's release of a library what it got from that of 2019."""

import importlib.util
from pathlib import Path

import pytest

HABITS = sorted((Path(__file__).parent / "habits").glob("with_*.py"))


@pytest.mark.parametrize("script", HABITS, ids=lambda path: path.stem)
def test_the_habits_of_a_librarys_users(python, script):
    if not importlib.util.find_spec(library := script.stem.removeprefix("with_")):
        pytest.skip(f"{library} is not installed")
    printed = python("-m", "jflow", "run", script).stdout
    assert printed.splitlines() == script.with_suffix(".txt").read_text().splitlines()
