"""Every case gives TensorFlow 1.15.5's recorded answer, in both tiers.

Set AREAS to a comma-separated list to load only those areas.
"""

import functools
import os

import numpy as np
import pytest
from observations import ATOL, HERE, RTOL, difference, load_cases, load_expected, observe

import jflow as tf
from jflow.runtime.shortcut import Shortcut

RECORDED = sorted(path.stem for path in (HERE / "expected").glob("*.json"))
AREAS = os.environ["AREAS"].split(",") if "AREAS" in os.environ else RECORDED
CASES = [
    pytest.param(area, name, case, id=f"{area}.{name}")
    for area in AREAS
    for name, case in load_cases(area).items()
]
answers = functools.cache(load_expected)


@pytest.fixture(autouse=True)
def checked_shortcuts(monkeypatch):
    """Most cases run once, so compare each op's result with what a second run would compute."""
    learn, differing = Shortcut.observe, []

    def bits(value):
        value = np.asarray(value)
        return (
            value.dtype,
            value.shape,
            repr(value.tolist()) if value.dtype == object else value.tobytes(),
        )

    def learn_and_check(shortcut, step, inputs, outputs):
        if step.pure and all(value.shape is not None for value in (*inputs, *outputs)):
            repeat, given = step.repeated(inputs, step.inputs), dict(zip(step.inputs, inputs))
            if not repeat.takes_context:
                again = repeat.function(*(given[slot] for slot in repeat.inputs))
                again = again if isinstance(repeat.place, slice) else [again]
                if list(map(bits, again)) != list(map(bits, outputs)):
                    differing.append(step.op.type)
        return learn(shortcut, step, inputs, outputs)

    monkeypatch.setattr(Shortcut, "observe", learn_and_check)
    yield
    assert not differing


@pytest.mark.parametrize("area, name, case", CASES)
def test_case(tier, area, name, case):
    rtol, atol = getattr(case, "tolerance", (RTOL, ATOL))
    fault = difference(observe(tf, case), answers(area)[name], rtol, atol)
    assert fault is None, fault
