"""Saving, loading and cloning give TensorFlow 1.15.5's recorded answers."""

import json

import keras_cases
import pytest
from observations import fault

import jflow as tf


@pytest.mark.parametrize("name", keras_cases.CASES)
def test_case(name, monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    expected = json.loads(keras_cases.ANSWERS.read_text())[name]
    found = fault(tf, keras_cases.CASES[name], expected)
    assert found is None, found
