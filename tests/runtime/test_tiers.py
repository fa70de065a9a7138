"""What compiles, when, and how often."""

import itertools
import re
import threading
import time

import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla import program
from jflow.ops.control._buffers import structure
from jflow.ops.control.array_values import ArraySpec, Elements
from jflow.runtime import runs, segment


@pytest.fixture
def compiles(monkeypatch):
    """A list that gets an item for each program whose compile begins."""
    seen, original = [], program.Program.lower

    def lower(self):
        seen.extend([self] * (self not in seen))
        original(self)

    monkeypatch.setattr(program.Program, "lower", lower)
    return seen


@pytest.fixture
def eager(monkeypatch):
    """A session that compiles all it can."""
    monkeypatch.setenv("JFLOW_TIER", "compile")
    return tf.Session()


@pytest.fixture
def auto(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "auto")
    return tf.Session()


def regression(x, rate=0.1):
    w = tf.Variable(tf.zeros([x.shape[1], 1]))
    loss = tf.reduce_mean(tf.square(tf.matmul(x, w) - 1))
    return loss, tf.train.GradientDescentOptimizer(rate).minimize(loss)


def test_a_fed_learning_rate_causes_no_compile(eager, compiles):
    x, rate = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.float32)
    _, train = regression(x, rate)
    eager.run(tf.global_variables_initializer())
    compiles.clear()
    for step in range(4):
        eager.run(train, {x: np.ones([3, 2]), rate: 0.1 / (step + 1)})
    assert len(compiles) == 1


def test_heavy_work_compiles_once_it_is_hot_and_light_work_never(auto, compiles):
    x = tf.placeholder(tf.float32, [None, 512])
    heavy, light = tf.reduce_sum(tf.tanh(tf.matmul(x, x)) * x), x[0, 0] * 0.5
    feed = {x: np.ones([512, 512], np.float32)}
    for _ in range(3000):
        auto.run(light, feed)
    auto.run(heavy, feed)
    assert not compiles
    for _ in range(700):
        auto.run(heavy, feed)
    assert len(compiles) == 1


def test_image_ops_whose_loops_beat_xla_stay_interpreted(auto):
    x = tf.placeholder(tf.float32, [4, 224, 224, 3])
    bright = tf.clip_by_value(tf.sqrt(x) * 1.2 + 0.1, 0, 1)
    fetches = bright, tf.image.adjust_hue(bright, 0.1)
    feeds = {x: np.ones(x.shape, np.float32)}
    for fetch in fetches * 3:
        auto.run(fetch, feeds)
    plain, turned = (str(tf.explain(auto, fetch, feeds)) for fetch in fetches)
    assert "1. compiled" in plain and "1. interpreted" in turned


def test_a_compile_begins_when_explain_says_that_it_will(auto, compiles):
    x = tf.placeholder(tf.float32, [None, 512])
    w = tf.Variable(tf.zeros([512, 512]))
    slope = tf.gradients(tf.reduce_sum(tf.tanh(tf.matmul(x, w))), w)[0]
    feed = {x: np.ones([512, 512], np.float32)}
    auto.run(w.initializer)
    runs = int(re.search(r"in about (\d+) more", str(tf.explain(auto, slope, feed)))[1])
    for _ in range(runs - 5):
        auto.run(slope, feed)
    assert not compiles
    for _ in range(10):
        auto.run(slope, feed)
    assert len(compiles) == 1


@pytest.mark.parametrize("activation", [tf.tanh, tf.nn.relu, tf.nn.softmax, tf.nn.softplus])
def test_tall_narrow_matrices_give_the_interpreter_s_results(monkeypatch, activation):
    random = np.random.RandomState(0)
    h = x = tf.placeholder(tf.float32, [None, 3])
    weights = [tf.constant(random.randn(*shape), tf.float32) for shape in [(3, 5), (5, 5), (2, 5)]]
    h = activation(tf.nn.bias_add(tf.matmul(h, weights[0]), weights[1][0]))
    h = activation(tf.matmul(h, weights[1]) * x[:, :1] + weights[2][0]) + h
    y = tf.matmul(h, weights[2], transpose_b=True)
    (slope,) = tf.gradients(y * y, x)
    fetches = [h, y, slope, *tf.gradients(tf.reduce_mean(tf.square(slope)), weights)]
    feed, found = {x: random.randn(300, 3)}, []
    for tier in ("interpret", "compile"):
        monkeypatch.setenv("JFLOW_TIER", tier)
        found.append(tf.Session().run(fetches, feed))
    assert "f32[5,300]" in tf.explain(tf.Session(), fetches, feed).hlo
    for expected, value in zip(*found):
        np.testing.assert_allclose(value, expected, rtol=1e-4, atol=1e-5 * abs(expected).max())


LARGEST = {
    "reduce_max": lambda x: tf.reduce_max(x, 1),
    "reduce_min": lambda x: -tf.reduce_min(-x, 1),
    "nth_element": lambda x: tf.contrib.nn.nth_element(x, 0, reverse=True),
    "top_k": lambda x: tf.nn.top_k(x).values[:, 0],
    "segment_max": lambda x: tf.unsorted_segment_max(
        x, np.arange(512).repeat(300).reshape(512, 300), 512
    ),
}


@pytest.mark.parametrize("largest", LARGEST.values(), ids=LARGEST)
def test_a_compiled_maximum_equals_an_element_however_that_is_rounded(eager, largest):
    values = np.random.RandomState(0).randn(3, 512, 300).astype(np.float32)
    a, b, c = (tf.placeholder(tf.float32, [512, 300]) for _ in values)
    x = a * b[0] + c[0]
    winners = tf.to_float(tf.equal(x, largest(x)[:, None])) * (a * b[0]) * (a * a)
    (slope,) = tf.gradients(largest(x), x)
    found = eager.run([winners, slope * (a * b[0])], dict(zip([a, b, c], values)))
    assert [set(np.count_nonzero(rows, 1)) for rows in found] == [{1}, {1}]


def test_shapes_that_never_repeat_never_compile_and_fill_no_cache(auto, compiles):
    x = tf.placeholder(tf.float32, [None, 64])
    y = tf.reduce_sum(tf.tanh(x) * x)
    for rows in range(400):
        auto.run(y, {x: np.ones([rows, 64])})
    (part,) = auto._planned([y], [x]).plan.parts
    assert not compiles
    assert len(part.variants) <= segment._MAX_VARIANTS


def test_plans_of_a_growing_graph_fill_no_cache(auto, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_NODES", 100)
    for number in range(400):
        assert auto.run(tf.constant(number) + 1) == number + 1
    assert len(auto._runs) <= 256


def test_thousands_of_fetch_sets_stay_planned(auto):
    x = tf.placeholder(tf.float32, [])
    fetches = [x + number for number in range(3000)]
    planned = [auto._planned([fetch], [x]) for fetch in fetches]
    assert [auto._planned([fetch], [x]) for fetch in fetches] == planned


def test_a_new_variable_or_loop_leaves_other_programs_alone(eager, compiles):
    v = tf.Variable(1.0)
    bump = v.assign_add(1.0)
    eager.run(v.initializer)
    eager.run(bump)
    eager.run(tf.Variable(tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0])).initializer)
    compiles.clear()
    assert eager.run(bump) == 3
    assert not compiles


def test_an_unknown_tier_is_refused(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "fast")
    with pytest.raises(ValueError, match=r"JFLOW_TIER.*auto, compile, interpret"):
        tf.Session()


def sized_by(size):
    return lambda x, n, lengths: tf.reshape(tf.tanh(x), size(tf.tanh(x), n)) * 2


def summarised(x, n, lengths):
    return [tf.summary.scalar("loss", tf.reduce_sum(x * x)), tf.tanh(x)]


def checked(x, n, lengths):
    with tf.control_dependencies([tf.assert_positive(n)]):
        return tf.check_numerics(tf.gather(x, lengths), "x")


ONE, AROUND_HOST = ["compiled"], ["compiled", "host", "compiled"]
CUTS = {
    "shape arithmetic folds": (sized_by(lambda h, n: [tf.shape(h)[0] * 2, -1]), ONE),
    "a fed size beside a shape is a key": (sized_by(lambda h, n: [tf.shape(h)[0], n, -1]), ONE),
    "checks are compiled": (checked, ONE),
    "a summary goes last": (summarised, ["compiled", "host"]),
    "a computed size is padded": (lambda x, n, lengths: tf.sequence_mask(lengths), ONE),
    "so is a mask": (lambda x, *_: tf.reduce_sum(tf.unique(x[0] * 2).y), ONE),
    "a computed axis comes first": (lambda x, n, _: tf.reduce_sum(x, tf.argmax(x[:2, 0])), ONE * 2),
    "an op that cannot be padded cuts": (
        lambda x, *_: tf.fft(tf.cast(tf.unique(x[0] * 2).y, tf.complex64)),
        AROUND_HOST,
    ),
    "a branch on data": (lambda x, n, _: tf.cond(n > 1, lambda: x * 2, lambda: -x), ONE),
    "a loop on data": (
        lambda x, *_: tf.while_loop(lambda h: h[0, 0] < 9, lambda h: h * 2, [x]),
        ONE,
    ),
    "branches of two shapes": (lambda x, n, _: tf.cond(n > 1, lambda: x[:1], lambda: x), ONE),
    "branches of two ranks": (
        lambda x, n, _: tf.cond(n > 1, lambda: x[0], lambda: x),
        ["interpreted"],
    ),
}


@pytest.mark.parametrize("build, tiers", CUTS.values(), ids=CUTS)
def test_where_a_plan_is_cut(eager, build, tiers):
    x = tf.placeholder(tf.float32, [None, 4])
    n, lengths = tf.placeholder(tf.int32, []), tf.placeholder(tf.int32, [None])
    feeds = {x: np.ones([3, 4]), n: 2, lengths: [1, 2]}
    assert tf.explain(eager, build(x, n, lengths), feeds).tiers == tiers


def test_explain_names_the_op_and_line_behind_a_cut(eager):
    x = tf.placeholder(tf.int32, [None])
    text = str(tf.explain(eager, tf.reduce_sum(x, tf.unique(x, name="ids").y[0]), {x: [0]}))
    assert "It is cut, since it cannot be padded: 'Sum'" in text
    assert f"Unique 'ids' ({__file__}:" in text
    assert "needs the value of" in text


def test_explain_has_no_effects(eager):
    calls, v = [], tf.Variable(1.0)
    noise = tf.random_uniform([], seed=1)
    echoed = tf.py_func(lambda a: calls.append(a) or a, [v.assign_add(noise)], tf.float32)
    eager.run(v.initializer)
    assert tf.explain(eager, echoed * 2).tiers == AROUND_HOST
    assert (calls, eager.run(v), eager.run(noise)) == ([], 1, tf.Session().run(noise))


def test_a_recurrent_training_step_is_one_program_of_fixed_size(eager):
    x = tf.placeholder(tf.float32, [None, None, 3])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(4), x, dtype=tf.float32)
    train = tf.train.AdamOptimizer().minimize(tf.reduce_sum(outputs))
    short, long = (tf.explain(eager, train, {x: np.ones([2, n, 3])}) for n in (50, 900))
    assert short.tiers == long.tiers == ONE
    assert "while" in short.hlo
    assert long.hlo.count("\n") < 1.2 * short.hlo.count("\n")


def test_a_sparse_update_does_not_copy_its_table(eager):
    table, ids = tf.Variable(tf.zeros([5000, 7])), tf.placeholder(tf.int32, [4])
    loss = tf.reduce_sum(tf.sin(tf.gather(table, ids)))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    hlo = tf.explain(eager, [train, loss], {ids: [1, 2, 3, 4]}).hlo
    assert "input_output_alias" in hlo
    assert not [line for line in hlo.splitlines() if "= f32[5000,7]{1,0} copy(" in line]


def test_the_interpreter_updates_rows_in_place_unless_a_read_is_in_flight(auto):
    table = tf.Variable(tf.zeros([5000, 7]))
    before = tf.identity(table)
    with tf.control_dependencies([before]):
        update = tf.scatter_add(table, [1], tf.ones([1, 7])).op
    alone = tf.scatter_add(table, [1], tf.gather(table, [1])).op
    auto.run(table.initializer)
    assert auto.run([before, update])[0].sum() == 0
    copied = auto._engine.store.copied_bytes
    for _ in range(3):
        auto.run(alone)
    assert auto._engine.store.copied_bytes == copied
    assert auto.run(table).sum() == 56


def test_a_long_loop_is_compiled_while_it_runs(auto, compiles):
    total = tf.while_loop(lambda i, t: i < 5_000_000, lambda i, t: (i + 1, t + i % 2), (0, 0))[1]
    assert auto.run(total) == 2_500_000
    assert len(compiles) == 1


def test_trip_counts_that_vary_share_a_program(eager, compiles):
    x = tf.placeholder(tf.float32, [])
    (slope,) = tf.gradients(tf.while_loop(lambda h: h < 1e6, lambda h: h * 2, [x]), x)
    assert [eager.run(slope, {x: 2**n}) for n in (19, 15, 3)] == [2, 32, 2**17]
    assert len(compiles) == 1
    assert eager.run(slope, {x: 2.0**-30}) == 2.0**50
    assert eager.run(slope, {x: 2.0**-31}) == 2.0**51


@pytest.mark.sampled(11)
def test_a_slice_that_moves_on_each_run_does_not_keep_the_rest_from_compiling(auto, compiles):
    start, data = tf.placeholder(tf.int32, []), np.random.RandomState(0).rand(2600, 512)
    batch = tf.constant(data)[start : start + 512]
    total = tf.reduce_sum(tf.tanh(batch) * tf.sin(batch) + batch)
    for first in range(2000):
        found = auto.run(total, {start: first})
    rows = data[1999:2511]
    assert found == pytest.approx(np.sum(np.tanh(rows) * np.sin(rows) + rows))
    assert len(compiles) == 1


def test_donating_a_variable_leaves_the_constant_that_it_started_from_alone(auto):
    starts = [tf.constant(np.ones(4096 + size, np.float32)) for size in range(0, 32, 4)]
    variables = [tf.Variable(start) for start in starts]  # Some are aligned, so XLA aliases them.
    auto.run(tf.global_variables_initializer())
    auto._engine.tier = "compile"
    auto.run([v.assign(v * 2) for v in variables])
    assert [start.op._attrs["value"].max() for start in starts] == [1] * 8


def test_an_empty_array_from_the_host_grows_in_a_later_segment(eager):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    array = tf.while_loop(lambda a: tf.py_func(lambda: False, [], tf.bool), lambda a: a, [array])
    index = tf.placeholder(tf.int32, [])
    assert eager.run(array.write(index, 2.0).stack(), {index: 0}).tolist() == [2]


def test_arrays_that_a_program_cannot_both_take_are_told_apart():
    forward, row = (
        Elements(ArraySpec(dtype=np.float32, is_dynamic=True), []),
        np.zeros(2, np.float32),
    )
    shaped = Elements(forward.spec, [])
    shaped._shape = (2,)
    gradients = [forward.zeros_like().write(None, index, row) for index in (1, 1, 2)]
    arrays = [forward, shaped, *gradients]
    structures = {structure(array.for_tracing()) for array in arrays}
    assert len({array.signature() for array in arrays}) == len(structures) == 4


def heavy_training(session):
    x = tf.placeholder(tf.float32, [None, 512])
    w = tf.Variable(tf.random_normal([512, 512], stddev=0.05, seed=1))
    loss = tf.reduce_mean(tf.square(tf.tanh(tf.matmul(tf.tanh(tf.matmul(x, w)), w)) - 1))
    train = tf.train.AdamOptimizer().minimize(loss)
    session.run(tf.global_variables_initializer())
    rows = np.random.default_rng(0).normal(size=(512, 512))
    return lambda count: session.run([train, loss], {x: rows[:count]})[1]


@pytest.mark.parametrize("counts", [[256], range(200, 250)], ids=["steady", "changing"])
def test_a_program_takes_over_at_the_same_step_however_long_it_took(monkeypatch, auto, counts):
    compile_, run, events = program.Program.compile, program.Program.run, []

    def slowly(self):
        events.append(threading.current_thread().name)
        time.sleep(delay)
        return compile_(self)

    monkeypatch.setattr(program.Program, "compile", slowly)
    monkeypatch.setattr(program.Program, "run", lambda *a: events.append("ran") or run(*a))
    histories = []
    for delay in (0, 1):  # noqa: B007
        events.clear()
        step, losses = heavy_training(tf.Session()), []
        for count in itertools.islice(itertools.cycle(counts), 1000):
            losses.append(step(count))
            if events.count("ran") == 10:
                break
        assert events == ["jflow-compile"] + ["ran"] * 10
        histories.append(losses)
    assert histories[0] == histories[1]


def test_the_cost_of_an_op_that_may_be_skipped_is_estimated(auto):
    """Slim's preprocessing chooses among its distortions in this way."""
    chosen, x = tf.placeholder(tf.int32, []), tf.placeholder(tf.float32, [None, None, None, 3])
    ways = [tf.raw_ops.Switch(data=x, pred=tf.equal(chosen, k))[1] for k in range(2)]
    images = [tf.image.adjust_hue(ways[0], 0.1), tf.image.resize_bilinear(ways[1], [2, 2])]
    total = tf.reduce_sum(tf.raw_ops.Merge(inputs=images)[0])
    for k, expected in enumerate([192, 12]):
        feeds = {x: np.ones([1, 8, 8, 3]), chosen: k}
        assert {auto.run(total, feeds) for _ in range(100)} == {expected}
