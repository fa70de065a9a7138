"""A function gives the same results on a block as on each example alone."""

import contextlib

import numpy as np
import pytest

import jflow as tf
from jflow.data import vectorize
from jflow.passes import vectorization

EXAMPLES = np.random.default_rng(0).standard_normal((9, 2, 3)).astype(np.float32)
LABELS = np.arange(9, dtype=np.int32) % 3

FUNCTIONS = {
    "broadcasting": lambda x, y: (x * 0.5 + [1, 2, 3], tf.cast(y, tf.float32) * x, y + [[1], [2]]),
    "unary": lambda x, y: (tf.tanh(x), tf.nn.softmax(x), tf.cast(x > 0, tf.uint8)),
    "shapes": lambda x, y: (tf.reshape(x, [-1]), x[None, ..., None], tf.shape(x) + y, tf.size(x)),
    "slices": lambda x, y: (x[1, ::-2], tf.slice(x, [0, 1], [2, 1]), *tf.unstack(x, axis=1)),
    "moves": lambda x, y: (tf.transpose(x), tf.tile(x, [2, 1]), tf.gather(x, [2, 0], axis=1)),
    "joins": lambda x, y: (tf.stack([y, 4], -1), tf.concat([x, tf.ones([1, 3])], 0)),
    "padding": lambda x, y: tf.pad(x, [[1, 0], [0, 2]], constant_values=7),
    "reductions": lambda x, y: (tf.reduce_sum(x), tf.reduce_max(x, -1, True), tf.argmax(x, 1)),
    "selection": lambda x, y: (tf.where(y > 0, x, -x), tf.where(x[:, 0] > 0, x, tf.ones([2, 3]))),
    "crops": lambda x, y: (tf.slice(x, [y % 2, y // 2], [1, 2]), tf.slice(x, [0, y], [-1, 1])),
    "stateless draws": lambda x, y: (
        tf.random.stateless_uniform([3], [y, -7]),
        tf.random.stateless_uniform([], [y, 1], 0, 99, tf.int64),
        tf.random.stateless_normal([5, 1], [2, y], dtype=tf.float64),
        tf.random.stateless_categorical(x, 3, [y, y]),
    ),
    "checks": lambda x, y: tf.image.per_image_standardization(tf.one_hot([[y]], 3)),
    "one by one": lambda x, y: tf.matmul(x, x, transpose_b=True)[:, y % 2] + 1,
    "lookups": lambda x, y: (tf.one_hot(y, 3), tf.gather([[1, 2], [3, 4], [5, 6]], y), "same"),
}
PARTLY = {
    "cond": lambda x, y: tf.cond(y > 0, lambda: x * 2, lambda: tf.abs(x + 1)),
    "sizes": lambda x, y: tf.reduce_sum(tf.unique(x[0] * tf.to_float(y)).idx),
    "loop": lambda x, y: tf.map_fn(lambda row: row + tf.cast(y, tf.float32), x * 2),
}


@pytest.fixture(autouse=True)
def rules_raise(monkeypatch, request):
    """A rule that fails would go unnoticed, since its op then takes each example alone."""
    if "seeded" not in request.node.name:
        monkeypatch.setattr(vectorization, "suppress", contextlib.nullcontext)


def run(function):
    dataset = tf.data.Dataset.from_tensor_slices((EXAMPLES, LABELS)).map(function).batch(9)
    with tf.Session() as session:
        return tf.nest.flatten(session.run(dataset.make_one_shot_iterator().get_next()))


@pytest.mark.parametrize("name", FUNCTIONS | PARTLY)
def test_a_block_gives_what_its_examples_do(name, monkeypatch):
    function = (FUNCTIONS | PARTLY)[name]
    with monkeypatch.context() as patch:
        patch.setattr(vectorize, "_SMALLEST_BLOCK", 1000)
        expected = run(function)
    if name in FUNCTIONS:
        monkeypatch.setattr(vectorize, "_attempt", lambda *_: pytest.fail("ran an example alone"))
    for found, wanted in zip(run(function), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


LINES = ["3 1 4", "1 5", "9 2 6 5 3", "5", "8 9 7 9", "3 2", "3 8 4 6", "2 6"]
RAGGED = {
    "sizes": lambda x: (tf.size(x), tf.shape(x), tf.shape(x)[0] * 2 < 7),
    "arithmetic": lambda x: (x * 2 + x, x - tf.size(x), tf.cast(x, tf.float32) / [2.0]),
    "slices": lambda x: (x[1:], x[:-1], x[::-2], x[: tf.size(x) // 2], x[0], x[:, None]),
    "joins": lambda x: (tf.concat([[1], x, [2]], 0), tf.stack([x, x], 1) * [1, 2]),
    "padding": lambda x: tf.pad(x, [[0, 6 - tf.size(x)]]) + 1,
    "lookups": lambda x: (tf.gather(np.eye(10), x), tf.one_hot(x, 10), tf.as_string(x)),
    "characters": lambda x: (
        tf.strings.unicode_decode_with_offsets(tf.reduce_join(tf.as_string(x) + "é"), "UTF-8"),
        tf.strings.unicode_encode(tf.stack([x * 500, x + 97]), "UTF-8"),
        tf.strings.unicode_split(tf.as_string(x[0] * 99) + "é", "UTF-8"),
        tf.substr(tf.as_string(x * 1000), tf.size(x) // 2, 2),
    ),
    "made from sizes": lambda x: (tf.range(tf.size(x)), tf.ones(tf.shape(x)), tf.reduce_max(x)),
    "sparse": lambda x: tf.sparse_to_dense(tf.range(tf.size(x)) * 2, tf.shape(x) * 2, x, -1),
}


@pytest.mark.parametrize("function", RAGGED.values(), ids=RAGGED)
def test_examples_of_different_lengths(function, monkeypatch):
    def elements():
        lines = tf.data.Dataset.from_tensor_slices(LINES).repeat(2).skip(1)
        rows = lines.map(lambda x: tf.string_to_number(tf.string_split([x]).values, tf.int32))
        element = rows.map(function).cache().repeat().skip(15).make_one_shot_iterator().get_next()
        session = tf.Session()
        return tf.nest.flatten([session.run(element) for _ in range(15)])

    with monkeypatch.context() as patch:
        patch.setattr(vectorize, "_SMALLEST_BLOCK", 1000)
        expected = elements()
    monkeypatch.setattr(vectorize, "_SMALLEST_BLOCK", 1)
    monkeypatch.setattr(vectorize, "_attempt", lambda *_: pytest.fail("ran an example alone"))
    for found, wanted in zip(elements(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("seed", [None, 5], ids=["the graph's seed", "its own"])
def test_seeded_numbers_do_not_depend_on_blocks(seed, monkeypatch):
    def augment(x):
        x = tf.random_crop(x * tf.random_normal([3], seed=seed), [1, 2], seed=seed)
        noise = (
            tf.random_uniform([5], dtype=tf.float64, seed=seed),
            tf.truncated_normal([], seed=seed),
        )
        return (
            tf.gather([1], tf.to_int32(tf.is_nan(x))),
            x,
            tf.random_uniform([], 0, 9, tf.int64, seed),
            *noise,
        )

    def batches():
        examples = np.concatenate([EXAMPLES] * 3)
        examples[11] = np.nan
        dataset = tf.data.Dataset.from_tensor_slices(examples).map(augment)
        dataset = dataset.apply(tf.data.experimental.ignore_errors()).batch(8)
        return dataset.make_one_shot_iterator().get_next()

    def results():
        with tf.Session() as session:
            return tf.nest.flatten([session.run(batch) for _ in range(4)])

    tf.set_random_seed(1)
    batch, alone, attempt = batches(), [], vectorize._attempt
    monkeypatch.setattr(vectorize, "_attempt", lambda *x: alone.append(x) or attempt(*x))
    in_blocks = results()
    assert len(alone) < 20
    monkeypatch.setattr(vectorize, "_SMALLEST_BLOCK", 1000)
    for found, wanted in zip(in_blocks, results(), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_each_example_draws_its_own_random_numbers():
    (noise,) = run(lambda x, y: tf.random_uniform([2]))
    assert len(np.unique(noise)) == 18
