"""A large result is not copied, unless something else could see it change."""

import tracemalloc

import numpy as np

import jflow as tf


def test_writing_to_results_changes_nothing_else(session):
    x, fed = tf.placeholder(tf.float32, [10**4]), np.ones(10**4, np.float32)
    variable, twice = tf.Variable(fed), x * 2
    cached = tf.data.Dataset.from_tensors(fed).map(tf.negative).cache().repeat()
    fetches = [x, tf.reshape(x, [2, -1]), variable, tf.constant(fed) + 1, twice, twice, twice[1:]]
    fetches += [variable.assign(x + 0), cached.make_one_shot_iterator().get_next()]
    session.run(variable.initializer)
    for _ in range(5):
        results = session.run(fetches, {x: fed})
        for result, expected in zip(results, [1, 1, 1, 2, 2, 2, 2, 1, -1], strict=True):
            assert (result == expected).all()
            result.fill(9)
    assert (fed == 1).all()


def test_a_fresh_result_takes_its_memory_once():
    fed, session = tf.placeholder(tf.float32, [None]), tf.Session()
    result, values = tf.reshape(-fed, [1000, -1]), np.ones(10**6, np.float32)
    session.run(result, {fed: values})
    tracemalloc.start()
    session.run(result, {fed: values})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * values.nbytes
