"""Many small feeds and fetches cross to a program and back as one array of each dtype."""

import numpy as np

import jflow as tf
from jflow.backends.xla.program import Program


def test_small_feeds_and_fetches_keep_their_values_shapes_and_dtypes(monkeypatch):
    programs, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda p, *given: programs.append(p) or run(p, *given))
    monkeypatch.setenv("JFLOW_TIER", "compile")
    shapes = [(), (0,), (1,), (3,), (2, 2), (2, 1, 3), (), (5,), (4,), (300, 300)]
    random = np.random.default_rng(0)
    values = [random.integers(9, size=s).astype(d) for s in shapes for d in ("int32", "float32")]
    feeds = {tf.placeholder(value.dtype, value.shape): value for value in values}
    found = tf.Session().run([x + x for x in feeds], feeds)
    for result, value in zip(found, values):
        np.testing.assert_array_equal(result, value + value, strict=True)
    (program,) = programs
    assert len(program._entering.groups) == len(program._leaving.groups) == 2
