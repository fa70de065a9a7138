"""Kernels that work on whole batches give what they give for one element at a time.

The recorded cases hold that to TensorFlow. `ROUNDS=100` makes the random searches longer.
"""

import os
import random

import numpy as np
import pytest

import jflow as tf
from jflow.ops.image import suppression
from jflow.ops.parsing import csv

ROUNDS = int(os.environ.get("ROUNDS", "1"))


def test_quoted_fields(monkeypatch):
    def split(line):
        try:
            return csv.split_fields(line, b",", True)
        except tf.errors.InvalidArgumentError as error:
            return error.message

    rng = random.Random(0)
    lines = [bytes(rng.choices(b'"",,a\n', k=rng.randrange(9))) for _ in range(5000 * ROUNDS)]
    quick = list(map(split, lines))
    monkeypatch.setattr(csv, "_with_plain_quotes", lambda *_: None)
    assert quick == list(map(split, lines))


@pytest.mark.parametrize("limit", [0, 50, 200, 999])
def test_suppression(limit, monkeypatch):
    rng = np.random.default_rng(limit)
    corners = rng.random((500, 2), np.float32)
    chosen = tf.image.non_max_suppression(
        np.hstack([corners, corners + 0.2]), tf.to_float(rng.permutation(500)), limit, 0.6
    )
    in_blocks = tf.Session().run(chosen).tolist()
    monkeypatch.setattr(suppression.np, "isin", lambda *_: np.True_)  # As if there were a tie.
    assert in_blocks == tf.Session().run(chosen).tolist()


def test_a_mutable_table_is_a_dictionary():
    table = tf.contrib.lookup.MutableHashTable(tf.int64, tf.float32, [-1.0, -1.0])
    keys, values = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32, [None, 2])
    insert, remove, found = table.insert(keys, values), table.remove(keys), table.lookup(keys)
    rng, session, expected = np.random.default_rng(0), tf.Session(), {}
    for _ in range(30 * ROUNDS):
        some, rows = rng.integers(-50, 50, rng.integers(60)), rng.integers(9, size=(60, 2))
        assert session.run(found, {keys: some}).tolist() == [
            expected.get(k, [-1, -1]) for k in some
        ]
        if rng.random() < 0.7:
            session.run(insert, {keys: some, values: rows[: len(some)]})
            expected |= zip(some.tolist(), rows.tolist())
        else:
            session.run(remove, {keys: some})
            expected = {key: row for key, row in expected.items() if key not in some}
    assert dict(zip(*(part.tolist() for part in session.run(table.export())))) == expected
