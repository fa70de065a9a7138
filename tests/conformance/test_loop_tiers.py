"""The cases whose kernels are scalar loops give TensorFlow's answers in Python and in Numba."""

import pytest
from observations import fault, load_cases, load_expected

import jflow as tf

CASES = ["ctc.beams_with_ties", "large_inputs.segments", "large_inputs.seeded_draws"]


@pytest.mark.parametrize("case", CASES)
def test_case(loop_tier, case):
    area, name = case.split(".")
    assert fault(tf, load_cases(area)[name], load_expected(area)[name]) is None
