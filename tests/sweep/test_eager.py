"""The sweep's ops give TensorFlow's answers when they run eagerly, and under a tape.

A second call takes a shorter way than the first, and the second tape's gradients are planned.
"""

import os
import re

import numpy as np
import pytest
from sweep_checks import Check
from sweep_inputs import Data, Held
from sweep_table import ROWS
from sweep_trials import Trial, _literal, call, load_answers

import jflow as tf
from jflow.eager import backward
from jflow.eager.graph import eager_mode

ANSWERS = load_answers()
PARTS = 16


def runs_eagerly(row):
    """Scripts need a session, and only resource variables can be eager."""
    held = [value for value in row.inputs if isinstance(value, Held)]
    is_resource = re.search("^Resource|VariableOp$|^Var|^Stateful|^Rng", row.op_type)
    return not row.script and (not held or (is_resource and all(each.initialized for each in held)))


class EagerTrial(Trial):
    def __init__(self, row, dtype):
        self.row, self.dtype, self.sources, variables = row, tf.as_dtype(dtype), [], []
        inputs = [self._given(value, variables) for value in row.inputs]
        settings = row.attributes.items()
        attributes = {name: each(self.dtype) if callable(each) else each for name, each in settings}
        with tf.GradientTape() as self.tape:
            self.tape.watch(self.sources)
            results = call(tf, row.op_type, inputs, attributes)[: row.outputs]
            self.outputs = [x for x in results if x is not None] + [v.value() for v in variables]

    def _given(self, value, variables):
        if isinstance(value, tuple):
            return [self._given(item, variables) for item in value]
        is_held = isinstance(value, Held)
        value = value.value if is_held else value
        if is_data := isinstance(value, Data):
            tensor = tf.constant(value.array(self.dtype), self.dtype)
        else:
            tensor = tf.constant(value if is_held else _literal(value))
        if is_held:
            variables.append(tf.Variable(tensor))
            tensor = variables[-1].handle
        self.sources += [tensor] * is_data
        return tensor

    def gradients(self, shape):
        y = self.outputs[0]
        weights = tf.constant(self.row.gradient(*shape).array(y.dtype), y.dtype)
        found = self.tape.gradient(y, self.sources, weights)
        return [None if grad is None else tf.convert_to_tensor(grad) for grad in found]


class EagerCheck(Check):
    def __init__(self, row, dtype, answer):
        self.label, self.error, self.faults = f"{row.name} in {dtype}", answer.get("error"), []
        self._checks_static_shapes = self._checks_zeros = self._lacks_shapes = False
        if "seed" in row.attributes:
            tf.set_random_seed(None)  # This starts each stream again.
        try:
            trial = EagerTrial(row, dtype)
        except tf.errors.OpError as error:
            self.saw_error(error)
            return
        except ValueError as error:
            self.faults += [] if self.error else [f"{self.label}: raises {error!r:.200}"]
            return
        wanted = answer.get("outputs") or [None] * len(trial.outputs)
        self.expected = [("output", *pair) for pair in zip(trial.outputs, wanted, strict=True)]
        self.runs = [[]]
        if "gradients" in answer:
            self._add_gradients(trial, answer)
        self.saw([np.asarray(tensor) for _, tensor, _ in self.expected])


@pytest.mark.sampled(4)
@pytest.mark.parametrize("part", range(PARTS))
def test_answers(part, monkeypatch):
    monkeypatch.setattr(backward, "_UNPLANNED_PASSES", 1)
    faults, most = [], None if os.environ.get("SWEEP") == "all" else 1
    with eager_mode():
        for row in list(filter(runs_eagerly, ROWS))[part::PARTS]:
            for dtype, answer in list(ANSWERS[row.name].items())[:most]:
                for _ in range(2):
                    faults += EagerCheck(row, dtype, answer).faults
    assert not faults, "\n".join(dict.fromkeys(faults))
