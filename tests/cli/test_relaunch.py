import sys

import pytest

from jflow.cli import relaunch


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-m", ""),
        ("-um", "-u"),
        ("-sE -I -m", "-s"),
        ("-Wignore::ImportWarning -X importtime -m", "-Wignore::ImportWarning -X importtime"),
    ],
)
def test_the_interpreters_options_are_kept_unless_they_would_hide_jflow(monkeypatch, given, kept):
    monkeypatch.setattr(sys, "argv", ["-m", "run", "train.py"])
    monkeypatch.setattr(sys, "orig_argv", ["python", *given.split(), "jflow", "run", "train.py"])
    assert relaunch.command(["train.py"]) == [sys.executable, *kept.split(), "--", "train.py"]
