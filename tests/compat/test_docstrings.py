"""`help` has something of its own to say about each common function and class."""

import collections
import functools
import inspect

import pytest

import jflow as tf

NAMESPACES = """
    tf tf.nn tf.math tf.linalg tf.image tf.layers tf.losses tf.metrics tf.train tf.summary tf.data
    tf.keras.layers tf.data.Dataset tf.Session tf.Graph tf.Tensor tf.Variable tf.train.Saver
    tf.keras.Model
"""


def own_docstring(value):
    """Ignore what a base class supplies, and the signature that dataclasses and tuples get."""
    if inspect.isclass(value):
        text = vars(value).get("__doc__")
        return None if text and text.startswith(f"{value.__name__}(") else text
    return None if value.__doc__ == type(value).__doc__ else value.__doc__


def members(path):
    namespace = functools.reduce(getattr, path.split(".")[1:], tf)
    for name in dir(namespace):
        if not name.startswith("_") and callable(value := getattr(namespace, name)):
            yield f"{path}.{name}", getattr(value, "__func__", value)


def test_each_common_name_has_a_docstring_of_its_own():
    names = {value: name for path in NAMESPACES.split() for name, value in members(path)}
    users = collections.defaultdict(list)
    for value, name in names.items():
        users[own_docstring(value) or None].append(name)
    assert users.pop(None, []) == []
    assert [shared for shared in users.values() if len(shared) > 1] == []


@pytest.mark.parametrize(
    "wrapper, words",
    [(tf.compat.v2.reduce_sum, "every axis"), (tf.contrib.slim.conv2d, "ReLU")],
    ids=["compat.v2", "arg_scope"],
)
def test_a_wrapper_keeps_the_docstring(wrapper, words):
    assert words in wrapper.__doc__
