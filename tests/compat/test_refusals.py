import abc
import importlib

import pytest

import jflow as tf

CALLS = {
    "tf.py_func": lambda: tf.load_op_library("ops.so"),
    "--mesh": lambda: tf.distribute.experimental.TPUStrategy(),
    "tf.Print": lambda: tf.python.debug.LocalCLIDebugWrapperSession(None),
    "SavedModel": lambda: tf.compat.v1.lite.TFLiteConverter.from_session(None),
    "to_graph": lambda: tf.contrib.autograph.operators.if_stmt(True),
    "devices=": lambda: tf.contrib.estimator.replicate_model_fn(len, devices=["/cpu:0", "/cpu:1"]),
}


@pytest.mark.parametrize("advice, call", CALLS.items(), ids=CALLS)
def test_a_call_says_what_to_do_instead(advice, call):
    with pytest.raises(NotImplementedError, match=advice):
        call()


def test_importing_subclassing_and_isinstance_work():
    module = importlib.import_module("jflow.python.debug.wrappers.framework")

    class Wrapper(module.BaseDebugWrapperSession, metaclass=abc.ABCMeta):
        pass

    assert not isinstance(tf.constant(1), module.BaseDebugWrapperSession)
    with pytest.raises(NotImplementedError, match="the debugger"):
        Wrapper()


def test_names_that_work_are_not_refused_with_their_module():
    assert tf.distribute.Server is tf.train.Server
    assert "TPUStrategy" not in dir(tf.distribute.experimental)
