"""Every case gives TensorFlow 1.15.5's recorded answer, in both tiers or in its area's `TIERS`.

Set AREAS to a comma-separated list to load only those areas.
"""

import functools
import importlib
import os

import pytest
from observations import fault, load_cases, load_expected, recorded_areas

import jflow as tf

AREAS = os.environ["AREAS"].split(",") if "AREAS" in os.environ else recorded_areas()
TIERS = ["interpret", "compile"]
MARKS = {"interpret": (), "compile": pytest.mark.sampled(5)}
CASES = [
    pytest.param(tier, area, name, case, id=f"{tier}-{area}.{name}", marks=MARKS[tier])
    for tier in TIERS
    for area in AREAS
    if tier in getattr(importlib.import_module(area), "TIERS", TIERS)
    for name, case in load_cases(area).items()
]
answers = functools.cache(load_expected)


@pytest.mark.parametrize("tier, area, name, case", CASES, indirect=["tier"])
def test_case(tier, cross_checked, area, name, case):
    found = fault(tf, case, answers(area)[name])
    assert found is None, found
