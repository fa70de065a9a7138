import ast
import importlib
import logging
import runpy
from pathlib import Path

import pytest

import jflow as tf
from jflow.compat import names, namespaces


def test_every_listed_name_resolves():
    broken = []
    for path in list(namespaces._members):
        for name in namespaces.listing(path):
            try:
                namespaces.resolve(path, name)
            except (AttributeError, ImportError) as error:
                broken.append(f"{path}.{name}: {error}")
    assert broken == []


def test_no_table_of_names_loses_a_row_to_a_repeated_key():
    for path in Path(names.__file__).parent.glob("*.py"):
        constants = runpy.run_path(str(path))
        for table in ast.walk(ast.parse(path.read_text())):
            if isinstance(table, ast.Dict):
                keys = [eval(ast.unparse(key), constants) for key in table.keys if key]
                assert len(set(keys)) == len(keys), f"{path.name}:{table.lineno}"


def test_a_missing_module_is_named_as_the_program_spells_it():
    with pytest.raises(ModuleNotFoundError, match=r"jflow lacks tensorflow\.contrib\.absent"):
        importlib.import_module("jflow.contrib.absent")


def test_raw_ops_take_python_names(session):
    total = tf.raw_ops.Sum(input=[[1, 2]], axis=1, keep_dims=True)
    assert session.run(total).tolist() == [[3]]
    with pytest.raises(TypeError, match=r"tf\.raw_ops\.Sum\(input, axis, keep_dims, name\)"):
        tf.raw_ops.Sum(input=[1])


def test_tensorflow_2_behaviour_goes_on_and_off_as_a_whole():
    def seen():
        x = tf.Variable([1, 2])
        return tf.executing_eagerly(), type(x.shape[0]), type(x == 1) is bool

    tf.compat.v2.enable_v2_behavior()
    try:
        assert seen() == (True, int, False)
    finally:
        tf.disable_v2_behavior()
    assert seen() == (False, tf.Dimension, True)
    assert not tf.resource_variables_enabled()


def test_log_records_name_the_callers_line(caplog):
    caplog.set_level(logging.INFO, "tensorflow")
    for index in range(5):
        tf.logging.log_every_n(tf.logging.INFO, "step %d", 2, index)
    assert [record.message for record in caplog.records] == ["step 0", "step 2", "step 4"]
    assert {record.pathname for record in caplog.records} == {__file__}


def test_a_deprecated_argument_warns_once(caplog):
    @tf.contrib.framework.deprecated_args(None, "Use axis.", "dim")
    def function(axis=None, dim=None):
        return dim

    assert [function(axis=1), function(dim=2), function(dim=3)] == [None, 2, 3]
    assert [record.message.count("with dim is deprecated") for record in caplog.records] == [1]


def test_log_first_n_stops_after_n(caplog):
    for index in range(3):
        tf.logging.log_first_n(tf.logging.WARN, "step %d", 2, index)
    assert [record.message for record in caplog.records] == ["step 0", "step 1"]
