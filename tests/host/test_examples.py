"""Reading records' bytes gives what protobuf does, which recorded cases hold to TensorFlow.

`ROUNDS=100` makes the random searches longer.
"""

import os
import random

import numpy as np
import pytest

import jflow as tf
from jflow.data import vectorize
from jflow.data.kernels import mapping
from jflow.ops.parsing.records import Records

ROUNDS = int(os.environ.get("ROUNDS", "1"))
KEYS = {"a": "float", "b": "int64", "": "bytes", "long/key/of/é/0": "int64", "c" * 130: "bytes"}
KEYS |= {"long/key/of/é/1": "float"}
DTYPES = {"float": tf.float32, "int64": tf.int64, "bytes": tf.string}


SPARSE = {key: tf.VarLenFeature(DTYPES[kind]) for key, kind in KEYS.items()}
PADDED = {key: tf.FixedLenSequenceFeature([], DTYPES[x], True) for key, x in KEYS.items()}


def feature(rng, kind, sizes=(0, 1, 1, 3, 3, 60)):
    values = {
        "float": rng.random,
        "int64": lambda: rng.getrandbits(rng.choice([3, 7, 8, 20, 63])) * rng.choice([1, 1, -1]),
        "bytes": lambda: rng.randbytes(rng.choice([0, 1, 5, 200])),
    }
    listed = [values[kind]() for _ in range(rng.choice(sizes))]
    return {f"{kind}_list": {"value": listed}} if rng.random() < 0.9 else {}


def record(rng):
    """Make a SequenceExample, whose context is also an Example's features."""

    def some():
        return rng.sample([*KEYS.items(), ("long/key/of/é/2", "bytes")], rng.randrange(8))

    features = {key: feature(rng, kind) for key, kind in some()}
    lists = {
        key: {"feature": [feature(rng, kind, (0, 1, 2)) for _ in range(rng.randrange(4))]}
        for key, kind in some()
    }
    return tf.train.SequenceExample(
        context={"feature": features} if features else None,
        feature_lists={"feature_list": lists} if lists else None,
    ).SerializeToString()


def listed(values):
    return repr(tf.nest.map_structure(lambda x: np.asarray(x).tolist(), values))


@pytest.fixture(params=["sparse", "padded", "sequences"])
def parse(request, monkeypatch):
    records, session = tf.placeholder(tf.string, [None]), tf.Session()
    if request.param == "sequences":
        parsed = tf.io.parse_sequence_example(records, SPARSE, SPARSE)
    else:
        parsed = tf.parse_example(records, SPARSE if request.param == "sparse" else PADDED)

    def parse(batch, from_bytes, is_plain=False):
        with monkeypatch.context() as patch:
            patch.setattr(Records, "_reads_bytes", lambda *_: from_bytes)
            if is_plain:
                patch.setattr(Records, "_parse", lambda _: pytest.fail("asked protobuf"))
            try:
                return listed(session.run(parsed, {records: batch}))
            except tf.errors.InvalidArgumentError as error:
                return error.message

    return parse


def test_records(parse, loop_tier):
    rng = random.Random(0)
    for _ in range(3 * ROUNDS):
        batch = [record(rng) for _ in range(rng.choice([1, 5, 20]))]
        assert parse(batch, True, is_plain=True) == parse(batch, False)


def test_damaged_records(parse, loop_tier):
    """As in TensorFlow, a batch may be read though a feature that nobody asked for is damaged."""
    rng, refused = random.Random(1), 0
    for _ in range(30 * ROUNDS):
        data = bytearray(record(rng) + record(rng) * (rng.random() < 0.1))
        at = rng.randrange(min(len(data), rng.choice([30, 9999])) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 999])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
        batch = [record(rng), bytes(data)]
        at_once, alone = parse(batch, True), parse(batch, False)
        assert at_once == alone or "as a serialized" in alone
        refused += "cannot read" in at_once
    assert refused > 3


def test_dense_features_of_a_large_batch_take_their_defaults(loop_tier):
    given = {"x": {"int64_list": {"value": [1, 300]}}}, {"x": {}}, {}
    records = [tf.train.Example(features={"feature": x}).SerializeToString() for x in given] * 20
    parsed = tf.parse_example(records, {"x": tf.FixedLenFeature([2], tf.int64, [7, 8])})
    assert tf.Session().run(parsed)["x"].tolist() == [[1, 300], [7, 8], [7, 8]] * 20
    with pytest.raises(tf.errors.InvalidArgumentError, match="record 1 of the batch is required"):
        tf.Session().run(tf.parse_example(records, {"x": tf.FixedLenFeature([2], tf.int64)}))


SINGLE = {
    "sparse": lambda x: tf.parse_single_example(x, SPARSE),
    "padded": lambda x: tf.parse_single_example(x, PADDED),
    "dense": lambda x: tf.sparse.to_dense(tf.parse_single_example(x, SPARSE)["b"], -1),
    "sequences": lambda x: tf.parse_single_sequence_example(x, SPARSE, SPARSE),
}


@pytest.mark.parametrize("function", SINGLE.values(), ids=SINGLE)
def test_a_map_parses_a_block_at_a_time(function, loop_tier, monkeypatch):
    def elements():
        element = tf.data.Dataset.from_tensor_slices(records).map(function)
        element, session = element.make_one_shot_iterator().get_next(), tf.Session()
        return listed([session.run(element) for _ in records])

    rng, sizes, make = random.Random(2), [], Records.__init__
    records = [record(rng) for _ in range(63)]
    monkeypatch.setattr(
        Records, "__init__", lambda *x, **y: sizes.append(x[2].size) or make(*x, **y)
    )
    monkeypatch.setattr(mapping, "cores", lambda: 1)  # With threads, the sizes depend on time.
    in_blocks = elements()
    assert max(sizes) == 32
    monkeypatch.setattr(vectorize, "_SMALLEST_BLOCK", 999)
    assert in_blocks == elements()
