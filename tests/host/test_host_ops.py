import gc
import sys
import time
import weakref

import numpy as np
import pytest

import jflow as tf


def test_print_writes_once_a_step_for_the_first_n(session, capsys):
    x = tf.placeholder(tf.float32, [2, 3])
    shown = tf.Print(x, [x, "é", True], "x: ", first_n=2, summarize=4)
    for _ in range(3):
        session.run([shown + 1, shown * 2], {x: np.arange(6).reshape(2, 3) / 2})
    assert capsys.readouterr().err == "x: [[0 0.5 1][1.5...]...][\\303\\251][1]\n" * 2


def test_tf_print_lays_out_structures(session, capsys):
    nested = {"k": tf.range(10), "b": [1, "s", None]}
    sparse = tf.SparseTensor([[0]], [1], [2])
    session.run(tf.print("{} %s", nested, tf.constant("a"), sparse, output_stream=sys.stdout))
    assert capsys.readouterr().out == (
        "{} %s {'b': [1, 's', None], 'k': [0 1 2 ... 7 8 9]} \"a\" "
        "'SparseTensor(indices=[[0]], values=[1], shape=[2])'\n"
    )


def test_tf_print_appends_to_a_file(session, tmp_path):
    op = tf.print(tf.constant("é"), end="!", output_stream=f"file://{tmp_path}/log")
    session.run(op)
    session.run(op)
    assert (tmp_path / "log").read_text(encoding="utf-8") == "é!é!"


def test_an_assertion_shows_the_values_and_the_line(session):
    x = tf.placeholder(tf.int32, [2], name="x")
    check = tf.assert_less(x * 2, 5, message="too big")
    with pytest.raises(tf.errors.InvalidArgumentError) as failure:
        session.run(check, {x: [1, 4]})
    for part in ("assertion failed: [too big]", "[2 8]", "check = tf.assert_less"):
        assert part in failure.value.message


def test_checks_do_not_cut_a_compiled_step(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    x = tf.placeholder(tf.float32, [2])
    with tf.control_dependencies([tf.assert_positive(x * 2)]):
        y = tf.check_numerics(tf.log(x), "log") + 1
    with tf.Session() as session:
        assert tf.explain(session, y, {x: [1, 2]}).hlo.count("HloModule") == 1


def test_a_false_assertion_in_a_branch_not_taken_is_harmless(session):
    def branch():
        with tf.control_dependencies([tf.assert_equal(tf.constant(1) + 1, 3)]):
            return tf.constant(1)

    chosen = tf.placeholder(tf.bool, [])
    assert session.run(tf.cond(chosen, branch, lambda: tf.constant(0)), {chosen: False}) == 0


def test_an_exception_in_py_func_carries_its_traceback(session):
    def look_up():
        return {}["absent"]

    with pytest.raises(tf.errors.UnknownError) as failure:
        session.run(tf.py_func(look_up, [], tf.float32, name="lookup"))
    for part in ("PyFunc 'lookup' raised KeyError: 'absent'", "in look_up", '{}["absent"]'):
        assert part in failure.value.message


def test_py_func_shares_no_memory_with_the_graph(session):
    variable, buffer = tf.Variable([1.0]), np.zeros(1, np.float32)

    def spoil(x):
        x += 1
        buffer[:] += 1
        return buffer

    output = tf.py_func(spoil, [variable], tf.float32)
    session.run(variable.initializer)
    assert [session.run(output), session.run(output), session.run(variable)] == [1, 2, 1]


def test_py_func_is_not_called_again_when_a_later_check_fails(session):
    calls = []
    x = tf.py_func(lambda: calls.append(1) or np.float32(-1), [], tf.float32, stateful=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="NaN"):
        session.run(tf.check_numerics(tf.sqrt(x), "root"))
    assert calls == [1]


def test_a_graph_whose_function_refers_to_it_is_freed():
    with tf.Graph().as_default() as graph:
        tf.py_func(lambda graph=graph: None, [], [])
    reference = weakref.ref(graph)
    del graph
    gc.collect()
    assert reference() is None


def test_py_function_draws_each_random_tensor_once(session):
    def function():
        drawn = tf.random_uniform([])
        return (drawn * 2).numpy() - 2 * drawn.numpy()

    assert session.run(tf.py_function(function, [], tf.float32)) == 0


def test_timestamp_is_taken_during_the_step(session):
    now = tf.timestamp()
    assert time.time() <= session.run(now) <= time.time()


def test_a_loop_prints_on_each_trip_until_its_assertion_fails(session, capsys):
    def body(i):
        with tf.control_dependencies([tf.assert_less(i, 3)]):
            return tf.Print(i + 1, [i])

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[3\] .* \[3\]"):
        session.run(tf.while_loop(lambda i: i < 10, body, [0]))
    assert capsys.readouterr().err == "[0]\n[1]\n[2]\n"
