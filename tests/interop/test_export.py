"""Ahead-of-time export: symbolic sizes, the file and the command."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jflow as tf

GOLDEN = Path(__file__).with_name("golden") / "version_1.jax"


def images(count):
    return np.random.RandomState(count).randn(count, 6, 6, 2).astype(np.float32)


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def convnet(x):
    h = tf.layers.batch_normalization(tf.layers.conv2d(x, 4, 3, padding="same"))
    h = tf.layers.average_pooling2d(tf.layers.max_pooling2d(tf.nn.relu(h), 2, 2), 2, 1)
    logits = tf.layers.dense(tf.layers.flatten(h), 3)
    return [tf.nn.softmax(logits), tf.argmax(logits, 1), *tf.nn.top_k(logits, 2)]


def recurrent(x):
    steps = tf.reshape(x, [tf.shape(x)[0], 6, -1])
    steps.set_shape([None, 6, 12])
    lengths = tf.cast(x[:, 0, 0, 0] > 0, tf.int32) * 3 + 2
    cell = tf.nn.rnn_cell.LSTMCell(4)
    outputs, state = tf.nn.dynamic_rnn(cell, steps, lengths, dtype=tf.float32)
    last = tf.gather_nd(outputs, tf.stack([tf.range(tf.shape(x)[0]), lengths - 1], 1))
    return [outputs[:, -1], state.c, last]


def sizes(x):
    batch = tf.shape(x)[0]
    doubled = tf.reshape(tf.concat([x, x], 0), [2 * batch, tf.size(x) // batch])
    marks = tf.tile([[1.0, 2.0]], [batch, 1]) + tf.ones([batch, 2]) / tf.cast(batch, tf.float32)
    product = tf.tensordot(x, tf.ones([2, 3]), 1) + tf.einsum("bhwc,bhwc->bhw", x, x)[..., None]
    return [doubled[:batch], doubled[1:], marks, product, tf.shape(x), tf.reduce_mean(x, 0)]


def slope(x):
    return tf.gradients(tf.reduce_mean(tf.tanh(x * tf.reduce_sum(x, 3, True))), x)


def control_flow(x):
    chosen = tf.cond(tf.shape(x)[0] > 2, lambda: tf.ones(tf.shape(x)), lambda: -x)
    return [chosen, tf.map_fn(tf.reduce_sum, x), tf.scan(tf.add, x)]


def many_ops(x):
    ids, flat = tf.argmax(x[:, 0, :, 0], 1), tf.reshape(x, [-1, 72])
    return [
        tf.nn.embedding_lookup(tf.eye(6), ids)
        + tf.one_hot(ids, 6) * tf.sequence_mask(ids, 6, "float32"),
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=ids, logits=flat),
        tf.where(flat[:, 0] > 0, tf.nn.l2_normalize(flat, 1), tf.zeros_like(flat)),
        tf.pad(tf.slice(x, [0, 1, 1, 0], [-1, 2, 2, -1]), [[0, 0], [1, 1], [0, 1], [0, 0]]),
        tf.nn.conv2d_transpose(x, tf.ones([2, 2, 1, 2]), [tf.shape(x)[0], 12, 12, 1], [1, 2, 2, 1]),
        tf.nn.depthwise_conv2d(tf.nn.lrn(x), tf.ones([2, 2, 2, 1]), [1] * 4, "SAME"),
        tf.image.resize_images(x, [4, 9]),
        tf.matmul(*tf.unstack(x, axis=3), transpose_b=True),
        tf.split(tf.cumsum(flat, 1), 2, 1)[1],
        tf.reverse_sequence(x, ids, 1),
        tf.nn.moments(x, [1, 2])[1],
    ]


@pytest.mark.parametrize("model", [convnet, recurrent, sizes, slope, control_flow, many_ops])
def test_one_export_serves_any_batch(model):
    x = tf.placeholder(tf.float32, [None, 6, 6, 2])
    outputs = model(x)
    session = started()
    exported = tf.interop.export(session, x, outputs)
    assert exported.platforms == ("cpu", "cuda", "tpu")
    for batch in (images(1), images(5)):
        found, expected = exported.call(batch), session.run(outputs, {x: batch})
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), found, expected)


def test_the_length_of_a_sequence_can_be_symbolic_too():
    x = tf.placeholder(tf.float32, [None, None, 2])
    y = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(3), x, dtype=tf.float32)[0]
    session, batch = started(), images(3)[:, 0]
    found = tf.interop.export(session, x, y).call(batch)
    np.testing.assert_allclose(found, session.run(y, {x: batch}), 1e-4, 1e-5)


def test_sizes_that_cannot_be_symbolic_are_given():
    x = tf.placeholder(tf.float32, [None, None], "x")
    y = x * tf.linspace(0.0, 1.0, tf.shape(x)[1])
    with pytest.raises(ValueError, match=r"(?s)size that is unknown.*test_export.py.*shapes="):
        tf.interop.export(tf.Session(), x, y)
    exported = tf.interop.export(tf.Session(), x, y, shapes={"x": [None, 3]})
    assert exported.call(np.ones((2, 3), np.float32)).tolist() == [[0, 0.5, 1]] * 2
    with pytest.raises(ValueError, match="does not fit"):
        tf.interop.export(tf.Session(), x, y, shapes={x: [3]})
    with pytest.raises(ValueError, match="has no known rank"):
        tf.interop.export(tf.Session(), free := tf.placeholder(tf.float32), -free)


def golden_model():
    x = tf.placeholder(tf.float32, [None, 2])
    scores = tf.matmul(x, tf.Variable([[1.0, 2.0, 0.0], [0.5, -1.0, 3.0]]))
    return started(), [x], {"scores": scores, "best": tf.argmax(scores, 1)}


def test_the_first_format_still_opens():
    found = tf.interop.load(GOLDEN).call(np.array([[1, 0], [2, 2]], np.float32))
    assert found["scores"].tolist() == [[1, 2, 0], [3, 2, 6]]
    assert found["best"].tolist() == [1, 2]


def test_the_file_runs_without_jflow(tmp_path):
    tf.interop.export(*golden_model(), tmp_path / "model.jax")
    assert b".py" not in (tmp_path / "model.jax").read_bytes()
    program = """
import sys
sys.modules["jflow"] = None
import jax.export, numpy
model = jax.export.deserialize(bytearray(open("model.jax", "rb").read()))
print(model.call(numpy.eye(2, dtype="float32"))["best"])
"""
    printed = subprocess.check_output(
        [sys.executable, "-I", "-c", program], cwd=tmp_path, text=True
    )
    assert printed == "[1 2]\n"


DAMAGE = {
    "cut short": (lambda data: data[:-1], "cut short"),
    "empty": (lambda data: b"", "cut short"),
    "a flipped bit": (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "checksum"),
}


@pytest.mark.parametrize("damage, words", DAMAGE.values(), ids=DAMAGE)
def test_damage_is_found(tmp_path, damage, words):
    (path := tmp_path / "model.jax").write_bytes(damage(GOLDEN.read_bytes()))
    with pytest.raises(tf.errors.DataLossError, match=f"model.jax .*{words}"):
        tf.interop.load(path)


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("jflow.interop.artifact.VERSION", 2)
        tf.interop.export(*golden_model(), tmp_path / "model.jax")
    with pytest.raises(tf.errors.UnimplementedError, match="has format 2"):
        tf.interop.load(tmp_path / "model.jax")
