"""Calls that TensorFlow 1.15 cannot check, because it refuses them, races or needs a GPU."""

import inspect

import numpy as np
import pytest

import jflow as tf

LOSSES = {
    tf.nn.softmax_cross_entropy_with_logits: [[0.0, 1.0]],
    tf.nn.sigmoid_cross_entropy_with_logits: [[0.0, 1.0]],
    tf.nn.sparse_softmax_cross_entropy_with_logits: [1],
}


@pytest.mark.parametrize("loss, labels", LOSSES.items())
def test_logits_may_come_first_when_only_they_are_learnt(session, loss, labels):
    logits = tf.Variable([[1.0, 3.0]]) * 2
    session.run(tf.global_variables_initializer())
    old, new = session.run([loss(logits, labels), loss(labels=labels, logits=logits)])
    np.testing.assert_array_equal(old, new)
    with pytest.raises(ValueError, match="named arguments"):
        loss(tf.constant(labels), logits)


def test_labels_may_take_their_shape_from_the_logits():
    logits, loss = tf.Variable([1.0, 3.0]), tf.nn.sigmoid_cross_entropy_with_logits
    assert loss(logits, targets=tf.ones_like(logits, optimize=False)).shape == [2]


def test_resize_images_takes_a_height_and_a_width():
    resize, image = tf.image.resize_images, tf.zeros([1, 2, 2, 3])
    assert resize(image, 4, 6).shape == resize(image, new_height=4, new_width=6).shape
    assert resize(image, 4, tf.constant(6), method=1).op.type == "ResizeNearestNeighbor"


@pytest.mark.parametrize(
    "kind, first", [(tf.Variable, "initial_value"), (tf.layers.Dense, "units")]
)
def test_constructors_show_their_parameters(kind, first):
    assert next(iter(inspect.signature(kind).parameters)) == first


def test_batch_matmul(session):
    product = tf.batch_matmul([[[1.0, 2.0]]], [[[3.0, 4.0]]], adj_y=True)
    assert session.run(product).tolist() == [[[11.0]]]


def test_all_sum_gives_every_tower_the_total(session):
    assert session.run(tf.contrib.nccl.all_sum([tf.constant(1), tf.constant(2)])) == [3, 3]


def test_a_mini_batch_center_is_the_mean_of_its_start_and_its_points(session):
    means = tf.contrib.factorization.KMeans([[[2.0], [4.0]]], 1, [[9.0]], use_mini_batch=True)
    *_, initialize, train = means.training_graph()
    for op in (tf.global_variables_initializer(), initialize, train, train):
        session.run(op)
    assert session.run("clusters:0").item() == pytest.approx((9 + 2 + 4 + 2 + 4) / 5)


def test_settings_are_remembered():
    config = tf.config.experimental
    device = config.list_physical_devices("CPU")[0]
    config.set_memory_growth(device, True)
    tf.config.optimizer.set_jit(True)
    assert config.get_memory_growth(device) and tf.config.optimizer.get_jit()


def test_a_benchmark_runs_its_op_as_often_as_asked(capsys):
    count, session = tf.Variable(0), tf.Session(config=tf.test.benchmark_config())
    session.run(count.initializer)
    tf.test.Benchmark().run_op_benchmark(session, count.assign_add(1), min_iters=3, name="add")
    assert session.run(count) == 5
    assert "Benchmark [add] iters: 3" in capsys.readouterr().out


def test_slim_has_the_modules_that_its_files_import():
    slim = tf.contrib.slim
    assert slim.init_ops.zeros_initializer is tf.zeros_initializer
    assert (slim.nn.relu, slim.ops.GraphKeys) == (tf.nn.relu, tf.GraphKeys)
