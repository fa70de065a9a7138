"""The functions of `Lambda` layers that another Python stored."""

import json
from pathlib import Path

import lambdas
import pytest

import jflow as tf


def layer(version, name, module="lambdas", **custom):
    stored = json.loads((Path(__file__).parent / f"keras/lambdas-{version}.json").read_text())
    config = {"name": "step", "function": stored[name], "function_type": "lambda", "module": module}
    return tf.keras.layers.Lambda.from_config(config, custom)


RUNNABLE = [(v, f.__name__) for v in ("3.6", "3.7") for f in lambdas.FUNCTIONS[:-1]]
RUNNABLE += [("3.5", f.__name__) for f in lambdas.FUNCTIONS[:-2]]
RUNNABLE += [("3.8", "keywords"), ("3.10", "arithmetic")]


@pytest.mark.parametrize("version, name", RUNNABLE)
def test_old_bytecode_does_what_its_source_does(version, name):
    function = layer(version, name).function
    for x in (1, 3, 7):
        assert function(x) == getattr(lambdas, name)(x)


def test_a_stored_assert_still_fails():
    with pytest.raises(AssertionError):
        layer("3.7", "branches").function(None)


@pytest.mark.parametrize(
    "version, name, origin",
    [
        ("3.7", "guarded", r"It was guarded at .*lambdas.py:\d+"),
        ("3.10", "branches", "It was branches"),
        ("3.12", "arithmetic", "3.5 to 3.10"),
    ],
)
def test_other_bytecode_is_refused_until_its_function_is_given(version, name, origin):
    with pytest.raises(ValueError, match=f"another Python.*{origin}.*{{'step': the_function}}"):
        layer(version, name)
    assert layer(version, name, step=abs).function is abs


def test_a_function_may_be_given_by_its_own_name():
    assert layer("3.7", "guarded", guarded=abs).function is abs


def test_a_loss_with_the_layers_name_does_not_replace_its_function():
    assert layer("3.7", "loops", step=abs).function(3) == lambdas.loops(3)


def test_a_missing_global_is_asked_for():
    with pytest.raises(NameError, match=r"custom_objects={'SCALE'"):
        layer("3.6", "arithmetic", "absent").function(1)
    assert layer("3.6", "arithmetic", "absent", SCALE=3).function(7) == lambdas.arithmetic(7)
