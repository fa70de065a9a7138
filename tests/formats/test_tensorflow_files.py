"""jflow reads from each fixture what TensorFlow 1.15.5 read. A new folder needs no new test."""

import pytest
from recorded_files import HERE, differences, load_checks, observe

import jflow as tf

CHECKS = [
    pytest.param(expected.parent, check, id=f"{expected.parent.name}.{name}")
    for expected in sorted(HERE.glob("files/*/expected.json"))
    for name, check in load_checks(expected.parent).items()
]


@pytest.mark.parametrize("fixture, check", CHECKS)
def test_recorded_file(fixture, check):
    got = observe(tf, fixture, check)
    assert list(differences(got, check["expected"], check.get("tolerance", 0))) == []
