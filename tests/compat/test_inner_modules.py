"""A public name is also in the inner module where TensorFlow 1.15 defines it."""

import importlib

import pytest

import jflow as tf
from jflow.compat import borrowing, namespaces


def module(path):
    return importlib.import_module("jflow" + path.removeprefix("tf"))


def test_each_recorded_name_is_its_public_one():
    for path, names in borrowing.inner_modules().items():
        for name, public in names.items():
            assert getattr(module(path), name) == namespaces.resolve(*public), (path, name)


def test_the_ways_to_import_from_an_inner_module():
    from jflow.python.data.experimental.ops import error_ops
    from jflow.python.ops.linalg.linear_operator_identity import LinearOperatorIdentity

    assert LinearOperatorIdentity is tf.linalg.LinearOperatorIdentity
    assert error_ops.ignore_errors is tf.data.experimental.ignore_errors
    assert module("tf.python.keras.regularizers").K is tf.keras.backend
    assert error_ops.__all__ == ["ignore_errors"]
    with pytest.raises(ModuleNotFoundError, match="jflow lacks"):
        module("tf.python.ops.linalg.nothing")


def test_xlas_own_ops_can_be_imported_but_not_called():
    from jflow.compiler.tf2xla.python import xla

    with pytest.raises(NotImplementedError, match="XLA's own ops"):
        xla.replica_id()
