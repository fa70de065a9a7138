"""The cases give the same answers eagerly, wherever TensorFlow 1.15.5 does.

By default half of them run. `SWEEP=all` runs them all.
"""

import json
import os

import pytest
from eager_replay import EAGER_CASES, eager_fault
from observations import load_cases, load_expected

import jflow as tf

LISTED = json.loads(EAGER_CASES.read_text())
AREAS = os.environ.get("AREAS", ",".join(LISTED)).split(",")


@pytest.mark.parametrize("area", [area for area in AREAS if area in LISTED])
def test_area(area):
    cases, expected = load_cases(area), load_expected(area)
    names = LISTED[area][:: 1 if os.environ.get("SWEEP") == "all" else 2]
    faults = {name: eager_fault(tf, cases[name], expected[name]) for name in names}
    assert not {name: fault for name, fault in faults.items() if fault}
