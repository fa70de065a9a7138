"""Models as functions in the real DuckDB and Spark."""

import os
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import jflow as tf

WEIGHTS = np.array([[1, 2, 0], [0.5, -1, 3]], np.float32)


def classifier():
    x, shift = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.int32, [None])
    scores = tf.matmul(x, tf.Variable(WEIGHTS)) + tf.cast(shift, tf.float32)[:, None]
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session, [x, shift], {"scores": scores, "best": tf.argmax(scores, 1)}


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        with tf.Graph().as_default():
            tf.interop.to_duckdb(connection, "model", *classifier())
        yield connection


def test_a_confusion_matrix_over_a_million_rows(connection):
    session, (x, _), outputs = classifier()
    # Whole numbers make the scores exact, so that no rounding can decide a tie.
    features = np.random.RandomState(0).randint(-99, 99, (1_000_003, 2)).astype(np.float32)
    labels = np.arange(len(features)) % 3
    connection.register("t", pa.table({"a": features[:, 0], "b": features[:, 1], "label": labels}))
    counts = connection.sql("SELECT label, model([a, b], 0).best, count(*) FROM t GROUP BY ALL")
    best = session.run(outputs["best"], {x: features, _: 0 * labels})
    expected = np.bincount(3 * labels + best).reshape(3, 3)
    assert sorted(counts.fetchall()) == [(*at, count) for at, count in np.ndenumerate(expected)]


def test_null_in_gives_null_out(connection):
    rows = "(NULL, 0), ([1, 0], 1), ([1, NULL], 0), ([2, 2], NULL), ([2.0, 2.0], 0)"
    found = connection.sql(f"SELECT model(x, shift) FROM (VALUES {rows}) t(x, shift)").fetchall()
    first, second = {"best": 1, "scores": [2, 3, 1]}, {"best": 2, "scores": [3, 2, 6]}
    assert found == [(None,), (first,), (None,), (None,), (second,)]
    assert connection.sql("SELECT model(NULL, 1)").fetchall() == [(None,)]


WRONG = {
    "text": ("model('a', 0)", r"argument 1 to be a list of 2 float32, but it is string"),
    "a scalar": ("model(1, 0)", "build a list"),
    "a long list": ("model([1, 2, 3], 0)", "its lists have lengths 3"),
    "a fraction": ("model([1, 2], 0.5)", "argument 2 to be int32, but it holds 0.5"),
    "too large": ("model([1, 2], 2 ** 40)", "but it holds 1099511627776"),
    "too few": ("model([1, 2])", "takes 2 arguments, not 1"),
}


@pytest.mark.parametrize("call, words", WRONG.values(), ids=WRONG)
def test_a_wrong_column_is_named(connection, call, words):
    with pytest.raises(duckdb.Error, match=words):
        connection.sql(f"SELECT {call}").fetchall()


def test_batches_of_any_size_share_a_few_shapes(connection):
    seen = set()
    x = tf.placeholder(tf.int64, [None])
    tf.interop.to_duckdb(
        connection, "padded", tf.Session(), x, 0 * x + tf.size(x, out_type="int64")
    )
    for count in (1, 2, 31, 33, 200, 700, 1500, 5000):
        seen.update(connection.sql(f"SELECT DISTINCT padded(range) FROM range({count})").fetchall())
    assert len(seen) == 4


def test_names_stay_text_and_a_second_registration_replaces(connection, tmp_path):
    name, field = 'f"; DROP TABLE t; --', "a'\" INT); --"
    x = tf.placeholder(tf.float32, [None, 2, 2])
    tf.interop.export(tf.Session(), x, {field: -x}, tmp_path / "model.jax")
    tf.interop.to_duckdb(connection, name, tf.Session(), x, x)
    tf.interop.to_duckdb(connection, name, tmp_path / "model.jax")
    for value in ("[[1, 2], [3, 4]]", "[1, 2, 3, 4]::FLOAT[4]"):
        call = duckdb.FunctionExpression(name, duckdb.SQLExpression(value))
        found = connection.sql("SELECT 1").select(call).fetchall()
        assert found == [({field: [[-1, -2], [-3, -4]]},)]


def test_a_model_without_rows_is_refused(connection):
    x = tf.placeholder(tf.float32, [None, None])
    with pytest.raises(ValueError, match=r"output 1 has shape \[\]"):
        tf.interop.to_duckdb(
            connection, "f", tf.Session(), x, tf.reduce_sum(x), shapes={x: [None, 1]}
        )
    with pytest.raises(ValueError, match="rows of one size"):
        tf.interop.to_duckdb(connection, "f", tf.Session(), x, x)


@pytest.mark.spark
def test_spark(monkeypatch):
    from pyspark.errors import PythonException
    from pyspark.sql import SparkSession

    monkeypatch.setitem(os.environ, "PYSPARK_PYTHON", sys.executable)
    monkeypatch.setitem(os.environ, "SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    with builder.getOrCreate() as spark:
        session, inputs, outputs = classifier()
        tf.interop.to_spark(spark, "model", session, inputs, outputs)
        best = tf.interop.to_spark(spark, "best", session, inputs, outputs["best"])
        rows = [([1.0, 0.0], 1), (None, 0), ([2.0, 2.0], 0), ([2.0, 2.0], None), ([2.0, None], 0)]
        table = spark.createDataFrame(rows, "x array<double>, shift int")
        assert [row[0] for row in table.select(best("x", "shift")).collect()] == [
            1,
            None,
            2,
            None,
            None,
        ]
        found = spark.sql("SELECT model(x, shift).scores FROM {table}", table=table).collect()
        assert [row[0] for row in found] == [[2, 3, 1], None, [3, 2, 6], None, None]
        counts = spark.sql("SELECT best(array(id, 1), 0), count(*) FROM range(25000) GROUP BY 1")
        assert sorted(map(tuple, counts.collect())) == [(1, 24998), (2, 2)]
        with pytest.raises(PythonException, match="argument 1 to be a list of 2 float32"):
            spark.sql("SELECT best('a', 0)").collect()


@pytest.mark.parametrize("size", [2, -1])
def test_a_slice_of_a_column_gives_only_its_own_rows(size):
    from jflow.interop import rows

    x = tf.placeholder(tf.float64, [None, 2])
    function = rows.RowFunction(tf.interop.export(tf.Session(), x, tf.reduce_sum(x, 1)), "total")
    column = pa.array([[1, 2], [3, None], [5, 2**-40], [7, 8]], pa.list_(pa.float64(), size))
    totals = [3, None, 5 + 2**-40, 15]
    for start, stop in [(0, 4), (0, 1), (1, 3), (2, 4), (2, 2)]:
        assert function(column[start:stop]).to_pylist() == totals[start:stop]
