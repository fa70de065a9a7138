"""Every case gives TensorFlow 1.15.5's recorded answer, in both tiers.

Set AREAS to a comma-separated list to load only those areas.
"""

import functools
import os

import pytest
from observations import fault, load_cases, load_expected, recorded_areas

import jflow as tf

AREAS = os.environ["AREAS"].split(",") if "AREAS" in os.environ else recorded_areas()
CASES = [
    pytest.param(area, name, case, id=f"{area}.{name}")
    for area in AREAS
    for name, case in load_cases(area).items()
]
answers = functools.cache(load_expected)


@pytest.mark.parametrize("area, name, case", CASES)
def test_case(tier, cross_checked, area, name, case):
    found = fault(tf, case, answers(area)[name])
    assert found is None, found
