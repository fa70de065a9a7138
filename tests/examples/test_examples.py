"""Each example, run unchanged, prints what it printed under TensorFlow 1.15."""

import re
import sys

import pytest
from short_runs import ARGUMENTS, EXPECTED, run

JFLOW = [sys.executable, "-W", "error:jflow runs", "-m", "jflow", "run"]
DECIMAL = re.compile(r"-?\d+\.\d+(?:e[-+]\d+)?")


@pytest.fixture(autouse=True)
def private_compilation_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def words(lines):
    return [DECIMAL.sub("#", line) for line in lines]


def decimals(lines):
    return [float(number) for line in lines for number in DECIMAL.findall(line)]


@pytest.mark.parametrize("example", ARGUMENTS)
def test_variables_and_losses_are_tensorflows(example):
    expected = (EXPECTED / f"{example}.txt").read_text().splitlines()
    printed = run(JFLOW, example, ARGUMENTS[example])
    assert words(printed) == words(expected)
    assert decimals(printed) == pytest.approx(decimals(expected), rel=1e-4, abs=2e-5)


def test_threads_share_out_every_episode():
    printed = run(JFLOW, "actor_critic", "--workers 4 --episodes 40")
    assert printed[-1] == "played 40 episodes, counted 40"
