"""Every case gives TensorFlow 1.15.5's recorded answer, in both tiers.

Set AREAS to a comma-separated list to load only those areas.
"""

import functools
import os

import pytest
from observations import ATOL, HERE, RTOL, difference, load_cases, load_expected, observe

import jflow as tf

RECORDED = sorted(path.stem for path in (HERE / "expected").glob("*.json"))
AREAS = os.environ["AREAS"].split(",") if "AREAS" in os.environ else RECORDED
CASES = [
    pytest.param(area, name, case, id=f"{area}.{name}")
    for area in AREAS
    for name, case in load_cases(area).items()
]
answers = functools.cache(load_expected)


@pytest.mark.parametrize("area, name, case", CASES)
def test_case(tier, cross_checked, area, name, case):
    rtol, atol = getattr(case, "tolerance", (RTOL, ATOL))
    fault = difference(observe(tf, case), answers(area)[name], rtol, atol)
    assert fault is None, fault
