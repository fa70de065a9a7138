"""A call that fits TensorFlow 1.15's parameters, by name or by position, fits jflow's too."""

import inspect
from pathlib import Path

import jflow as tf

ROWS = [
    line.split() for line in Path(__file__).with_name("parameters.txt").read_text().splitlines()
]

DIFFERENT = {
    # Programs do not construct these.
    "tf.Operation",
    "tf.compat.v2.distribute.Strategy",
    "tf.contrib.lookup.InitializableLookupTableBase",
    # One function serves several names, and the first parameter is called otherwise.
    "tf.contrib.framework.reduce_sum_n",
    "tf.keras.activations.deserialize",
    "tf.keras.activations.serialize",
    "tf.keras.layers.serialize",
}


def find(path):
    value = tf
    for name in path.split(".")[1:]:
        value = getattr(value, name, None)
    return value


def fits(function, wanted):
    found = inspect.signature(function).parameters.values()
    named = [p.name for p in found if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"]
    if any(p.kind is p.VAR_POSITIONAL for p in found):
        wanted = wanted[: len(named)]
    return named[: len(wanted)] == wanted


def test_parameters_have_the_same_names_in_the_same_order():
    present = [(path, find(path), wanted) for path, *wanted in ROWS if callable(find(path))]
    assert len(present) > 2000
    assert {path for path, value, wanted in present if not fits(value, wanted)} == DIFFERENT
