"""Which functions are converted, what errors say, and what works beyond TensorFlow 1.15."""

import linecache
import runpy
import threading
import traceback

import pytest

import jflow as tf
from jflow.autograph import conversion, options

ABSOLUTE = "def f(x):\n    if x < 0:\n        return -1 * x\n    return x\n"


def run(function, *values):
    x = tf.placeholder(tf.int32, [])
    y, session = tf.function(function)(x), tf.Session()
    return [session.run(y, {x: value}).tolist() for value in values]


def nested_returns(x):
    if x > 0:
        with tf.name_scope("inner"):
            if x > 5:
                return tf.fill([x - 5], 1)
        x += 1
    return tf.stack([x, x])


def loop_with_else(x):
    for i in tf.range(3):
        if tf.equal(i, x):
            break
    else:
        x = -1
    return x


def chains_and_numbers(x):
    return (1 if 0 < x < 3 else 0) + (10 if x else 0) + (100 if not x else 0)


def assigning_test(x):
    while (half := x // 2) > 2:
        x = half
    return x * 10 + half


def items_and_closures(x):
    sums, count = {"odd": [0]}, 0

    def note():
        nonlocal count
        count += 1

    for i in range(x):
        if i % 2 > 0:
            sums["odd"][0] += i
            note()
    return tf.stack([sums["odd"][0], count])


@pytest.mark.parametrize(
    "function, expected",
    [
        (nested_returns, [[0, 0], [3, 3], [1, 1, 1]]),
        (loop_with_else, [0, 2, -1]),
        (chains_and_numbers, [100, 11, 10]),
        (assigning_test, [0, 21, 42]),
        (items_and_closures, [[0, 0], [1, 1], [16, 4]]),
    ],
)
def test_more_of_python_works_on_tensors(function, expected):
    assert run(function, 0, 2, 8) == expected


def test_an_error_names_the_variable_and_the_line():
    def step(x):
        for _ in tf.range(x):
            if x > 0:
                x = tf.cast(x, tf.float32)
        return x

    with pytest.raises(TypeError, match=r'"x" is float32(?s:.*), in step\n    if x > 0:') as raised:
        run(step)
    frames = [(f.name, f.line) for f in traceback.extract_tb(raised.tb) if f.filename == __file__]
    assert frames[-2:] == [("step", "for _ in tf.range(x):"), ("step", "if x > 0:")]


def test_a_function_without_source_runs_until_it_branches_on_a_tensor():
    exec(ABSOLUTE, names := {})
    assert tf.Session().run(tf.function(names["f"])(-2)) == 2
    with pytest.raises(TypeError, match="could not convert f, since its source code cannot be"):
        run(names["f"])


def test_a_notebook_cell_is_converted(monkeypatch):
    entry = len(ABSOLUTE), None, ABSOLUTE.splitlines(True), "<cell 1>"
    monkeypatch.setitem(linecache.cache, "<cell 1>", entry)
    exec(compile(ABSOLUTE, "<cell 1>", "exec"), names := {})
    assert run(names["f"], -2, 3) == [2, 3]


@pytest.mark.parametrize("old, new", [("-1", "-2"), ("x < 0", "x > 0"), ("* x", "+ x")])
def test_an_edited_file_does_not_replace_the_loaded_code(tmp_path, old, new):
    (path := tmp_path / "edited.py").write_text(ABSOLUTE)
    function = runpy.run_path(path)["f"]
    path.write_text(ABSOLUTE.replace(old, new))
    with pytest.raises(TypeError, match="its file has changed"):
        run(function)


def test_each_code_is_converted_once_and_a_straight_function_never(capsys, monkeypatch):
    monkeypatch.setattr(options, "_verbosity", None)
    monkeypatch.setattr(options, "_logs_to_stdout", False)
    tf.autograph.set_verbosity(1, alsologtostdout=True)
    dataset, known = tf.data.Dataset.range(3), len(conversion._translations)
    for limit in (1, 2):
        dataset = dataset.map(lambda x, n=limit: tf.minimum(x, n) * 2)
        dataset = dataset.map(lambda x, n=limit: x if x > n else -x)
    assert capsys.readouterr().out.count("AutoGraph converted") == 1
    assert len(conversion._translations) <= known + 1


def test_a_class_is_converted_by_its_methods():
    class Clipper:
        def clipped(self, x):
            return x if x < 3 else 3

    assert tf.Session().run(tf.autograph.to_graph(Clipper)().clipped(tf.constant(7))) == 3


def test_a_loop_over_a_dataset_leaves_no_reader_behind():
    closed = threading.Event()

    def numbers():
        try:
            yield from range(10**6)
        finally:
            closed.set()

    def total(x):
        for number in tf.data.Dataset.from_generator(numbers, tf.int32, []).prefetch(2):
            x += number
            if number > 3:
                break
        return x

    assert run(total, 0, 5) == [10, 15]
    assert closed.wait(30)
