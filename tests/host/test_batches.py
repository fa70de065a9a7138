"""Kernels that work on whole batches give what they give for one element at a time.

The recorded cases hold that to TensorFlow. `ROUNDS=100` makes the random searches longer.
"""

import os
import random

import numpy as np
import pytest

import jflow as tf
from jflow.data import vectorize
from jflow.formats import example_batches, fingerprint, hashes
from jflow.ops.image import suppression
from jflow.ops.parsing import csv, examples

ROUNDS = int(os.environ.get("ROUNDS", "1"))
HASHES = {
    "farmhash": fingerprint.fingerprints,
    "murmur": hashes.murmurs,
    "siphash": lambda strings: hashes.siphashes(strings, (3, -5)),
}


@pytest.mark.parametrize("function", HASHES.values(), ids=HASHES)
@pytest.mark.parametrize("lowest", [0, 1], ids=["with zero bytes", "without"])
def test_hashes(function, lowest):
    rng = np.random.default_rng(0)
    sizes = rng.permutation([*range(70), 127, 128, 129, 193] * 17 + [300])
    strings = [rng.integers(lowest, 256, size, np.uint8).tobytes() for size in sizes]
    alone = [function([each])[0] for each in strings]
    assert function(strings * 7).tolist() == alone * 7


KEYS = {"a": "float", "b": "int64", "": "bytes", "long/key/of/é/0": "int64", "c" * 130: "bytes"}
KEYS |= {"long/key/of/é/1": "float"}
DTYPES = {"float": tf.float32, "int64": tf.int64, "bytes": tf.string}


def example(rng):
    values = {
        "float": rng.random,
        "int64": lambda: rng.getrandbits(rng.choice([3, 7, 8, 20, 63])) * rng.choice([1, 1, -1]),
        "bytes": lambda: rng.randbytes(rng.choice([0, 1, 5, 200])),
    }
    features = {}
    for key, kind in rng.sample([*KEYS.items(), ("long/key/of/é/2", "bytes")], rng.randrange(8)):
        listed = [values[kind]() for _ in range(rng.choice([0, 1, 1, 3, 3, 60]))]
        features[key] = {f"{kind}_list": {"value": listed}} if rng.random() < 0.9 else {}
    return tf.train.Example(
        features={"feature": features} if features else None
    ).SerializeToString()


@pytest.fixture
def parse(monkeypatch):
    records, session = tf.placeholder(tf.string, [None]), tf.Session()
    parsed = tf.parse_example(records, {k: tf.VarLenFeature(DTYPES[x]) for k, x in KEYS.items()})

    def parse(batch, many):
        monkeypatch.setattr(examples, "_MANY", many)
        try:
            found = session.run(parsed, {records: batch})
        except tf.errors.InvalidArgumentError as error:
            return error.message
        return repr({key: [part.tolist() for part in sparse] for key, sparse in found.items()})

    return parse


def test_examples(parse):
    rng = random.Random(0)
    for _ in range(10 * ROUNDS):
        batch = [example(rng) for _ in range(rng.choice([1, 5, 40]))]
        wanted = [(key.encode(), examples._KINDS[DTYPES[kind]]) for key, kind in KEYS.items()]
        assert len(example_batches.read_features(batch, wanted)) == len(KEYS)
        assert parse(batch, many=1) == parse(batch, many=99)


def test_damaged_examples(parse):
    """As in TensorFlow, a batch may be read though a feature that nobody asked for is damaged."""
    rng, refused = random.Random(1), 0
    for _ in range(150 * ROUNDS):
        data = bytearray(example(rng) + example(rng) * (rng.random() < 0.1))
        at = rng.randrange(min(len(data), rng.choice([30, 999])) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 999])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
        batch = [example(rng), bytes(data)]
        at_once, alone = parse(batch, many=1), parse(batch, many=99)
        assert at_once == alone or "as a serialized Example" in alone
        refused += "cannot read" in at_once
    assert refused > 30


def test_dense_features_of_a_large_batch_take_their_defaults():
    given = {"x": {"int64_list": {"value": [1, 300]}}}, {"x": {}}, {}
    records = [tf.train.Example(features={"feature": x}).SerializeToString() for x in given] * 20
    parsed = tf.parse_example(records, {"x": tf.FixedLenFeature([2], tf.int64, [7, 8])})
    assert tf.Session().run(parsed)["x"].tolist() == [[1, 300], [7, 8], [7, 8]] * 20
    with pytest.raises(tf.errors.InvalidArgumentError, match="record 1 of the batch is required"):
        tf.Session().run(tf.parse_example(records, {"x": tf.FixedLenFeature([2], tf.int64)}))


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


@pytest.mark.parametrize("is_dense", [False, True], ids=["boxed in the head", "used in the tail"])
def test_a_map_parses_sparse_features_a_block_at_a_time(is_dense, monkeypatch):
    def parse(record):
        found = tf.parse_single_example(
            record, {k: tf.VarLenFeature(DTYPES[KEYS[k]]) for k in KEYS}
        )
        return {**found, "b": tf.reduce_sum(tf.sparse.to_dense(found["b"]))} if is_dense else found

    def batches():
        batch = tf.data.Dataset.from_tensor_slices(records).map(parse).batch(50)
        batch, session = batch.make_one_shot_iterator().get_next(), tf.Session()
        return repr(
            tf.nest.map_structure(np.ndarray.tolist, [session.run(batch) for _ in range(4)])
        )

    rng, sizes, read = random.Random(2), [], example_batches.read_features
    records = [example(rng) for _ in range(200)]
    monkeypatch.setattr(
        example_batches, "read_features", lambda *x: sizes.append(len(x[0])) or read(*x)
    )
    in_blocks = batches()
    monkeypatch.setattr(vectorize, "_SMALLEST_BLOCK", 999)
    assert in_blocks == batches() and sum(sizes) == 200
