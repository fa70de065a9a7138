"""Time a classifier's confusion matrix over a million rows, in DuckDB and on arrays.

    python benchmarks/sql.py [--rows N] [--units N]

The row-at-a-time function is timed on the first 20,000 rows, and scaled.
"""

import argparse
import statistics
import time

import duckdb
import jax
import numpy as np
import pyarrow as pa

import jflow as tf

FEATURES, CLASSES, SAMPLE = 16, 10, 20_000


def seconds(action, repeats):
    """Give the median time after a first call, which compiles."""
    action()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def confusion(labels, guesses):
    return np.bincount(labels * CLASSES + guesses, minlength=CLASSES**2).reshape(CLASSES, -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--units", type=int, default=128, help="of each of two hidden layers")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    tf.set_random_seed(0)
    x = h = tf.placeholder(tf.float32, [None, FEATURES])
    for _ in range(2):
        h = tf.layers.dense(h, options.units, tf.nn.relu)
    guess = tf.argmax(tf.layers.dense(h, CLASSES), 1)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    exported = tf.interop.export(session, x, guess)
    model = jax.jit(exported.call)

    random = np.random.default_rng(0)
    features = random.standard_normal((options.rows, FEATURES), np.float32)
    labels = random.integers(CLASSES, size=options.rows)
    vectors = pa.FixedSizeListArray.from_arrays(features.ravel(), FEATURES)
    database = duckdb.connect()
    database.from_arrow(pa.table({"x": vectors, "label": labels})).create("examples")
    database.table("examples").limit(SAMPLE).create("sample")
    tf.interop.to_duckdb(database, "vectorised", exported)
    database.create_function(
        "by_row", lambda row: int(session.run(guess, {x: [row]})[0]), None, "BIGINT"
    )

    zeros = pa.table({"guess": np.zeros(2048, int)})
    database.create_function(
        "nothing", lambda x: zeros[: len(x)], None, "BIGINT", type="arrow", null_handling="special"
    )

    def query(function, table):
        text = f"SELECT label, {function}(x), count(*) FROM {table} GROUP BY ALL"
        matrix = np.zeros((CLASSES, CLASSES), int)
        for label, guessed, count in database.sql(text).fetchall():
            matrix[label, guessed] = count
        return matrix

    def in_batches():
        parts = [model(features[at : at + 2048]) for at in range(0, options.rows, 2048)]
        return confusion(labels, np.concatenate(parts))

    ways = {
        "DuckDB, vectorised": lambda: query("vectorised", "examples"),
        "DuckDB, a function without work": lambda: query("nothing", "examples"),
        "session.run on the arrays": lambda: confusion(labels, session.run(guess, {x: features})),
        "the export on the arrays": lambda: confusion(labels, np.asarray(model(features))),
        "the export in batches of 2,048": in_batches,
    }
    times = {name: seconds(way, options.repeats) for name, way in ways.items()}
    scale = options.rows / min(SAMPLE, options.rows)
    times["DuckDB, a row at a time"] = scale * seconds(lambda: query("by_row", "sample"), 1)
    for name, taken in times.items():
        print(f"{name:32}{taken:8.3f} s{taken / times['DuckDB, vectorised']:8.2f}x")
    difference = ways["DuckDB, vectorised"]() - ways["session.run on the arrays"]()
    print(f"rows counted in another cell than by session.run: {np.abs(difference).sum() // 2}")


if __name__ == "__main__":
    main()
