"""Elementwise ops give the same on long vectors, for which XLA writes other code, as on short."""

import os

import numpy as np
import pytest
from sweep_maths import ARITHMETIC, GUARDED, QUOTIENTS, UNARY
from sweep_trials import call

import jflow as tf

DTYPES = ["float32", "float64", "float16"] if os.environ.get("SWEEP") == "all" else ["float32"]
BINARY = f"{ARITHMETIC} {GUARDED} {QUOTIENTS} FloorDiv FloorMod"


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_compiler_agrees_with_the_interpreter(monkeypatch, dtype):
    x, y = tf.placeholder(dtype, [None]), tf.placeholder(dtype, [None])
    unary = [op for op in UNARY.split() if dtype != "float16" or op != "Rint"]
    binary = [op for op in BINARY.split() if dtype != "float16" or op != "NextAfter"]
    fetches = {op: call(tf, op, [x], {})[0] for op in unary}
    for name, operand in {"fed": y, "one": tf.ones([], dtype)}.items():
        fetches |= {(op, name): call(tf, op, [x, operand], {})[0] for op in binary}
    feeds = dict(zip([x, y], np.random.RandomState(0).randint(1, 80, (2, 4099)) / 16 - 1.03125))
    results = []
    for tier in ("interpret", "compile"):
        monkeypatch.setenv("JFLOW_TIER", tier)
        results.append(tf.Session().run(fetches, feeds))
    room = 8e-3 if dtype == "float16" else 3e-5
    for key in fetches:
        np.testing.assert_allclose(results[1][key], results[0][key], room, room, err_msg=str(key))
