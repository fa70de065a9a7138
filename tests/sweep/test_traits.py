"""Each op's kernel does what its traits promise, on the inputs of the sweep."""

import numpy as np
import pytest
from sweep_table import STATELESS
from sweep_trials import Trial, load_answers

import jflow as tf
from jflow.graph import registry, signatures
from jflow.graph.context import DEAD, Context
from jflow.graph.registry import OPS

ANSWERS = load_answers()


class Call:
    """A row's op in one dtype, whose kernel can be called on any values."""

    def __init__(self, row, dtype):
        with tf.Graph().as_default():
            trial = Trial(tf, row, dtype, "shapes unknown")
        self.op, self.definition = trial.outputs[0].op, OPS[row.op_type]
        self.inputs = [trial.feeds[tensor] for tensor in self.op.inputs]
        self.label = f"{row.name} in {dtype}"

    def __call__(self, inputs):
        function = registry.bind(self.definition.kernel, self.op)
        with np.errstate(all="ignore"):
            result = function(Context(), *self.op._arguments(inputs))
        return list(result) if isinstance(result, list | tuple) else [result]


def calls(trait):
    """Give a call for each row that has the trait, in the first dtype that TensorFlow accepts."""
    found = []
    for row in STATELESS:
        if not row.script and getattr(OPS[row.op_type], trait):
            accepted = [dtype for dtype, answer in ANSWERS[row.name].items() if "outputs" in answer]
            if accepted and not OPS[row.op_type].jax_only:
                found.append(Call(row, accepted[0]))
    assert found
    return found


def assert_same(got, want, label):
    if np.asarray(want).dtype.kind not in "iubO":
        got, want = (np.asarray(x).astype(complex) for x in (got, want))
        np.testing.assert_allclose(got, want, rtol=1e-6, err_msg=label)
    else:
        np.testing.assert_array_equal(got, want, err_msg=label)


def test_an_elementwise_op_commutes_with_shuffling_its_inputs():
    for call in calls("elementwise"):
        if not call.op._attrs.get("incompatible_shape_error", True):
            continue
        (result,) = call(call.inputs)
        inputs = np.broadcast_arrays(*call.inputs)
        assert np.shape(result) == inputs[0].shape, call.label
        order = np.random.default_rng(0).permutation(inputs[0].size)
        (shuffled,) = call([x.ravel()[order] for x in inputs])
        assert_same(shuffled, np.ravel(result)[order], call.label)


def test_a_forwarding_op_gives_its_very_inputs():
    for call in calls("forwards"):
        results = call(call.inputs)[: len(call.inputs)]
        assert all(any(y is x for x in (*call.inputs, DEAD)) for y in results), call.label


def test_a_reshaping_op_keeps_the_elements_in_order():
    for call in calls("reshapes"):
        assert_same(np.ravel(call(call.inputs)[0]), call.inputs[0].ravel(), call.label)


def test_each_viewing_op_can_avoid_a_copy():
    tried = calls("views")
    shared = {
        call.op.type
        for call in tried
        if any(np.shares_memory(x, y) for x in call.inputs for y in call(call.inputs))
    }
    # A reversed view of rows as short as the sweep's is slow to use, so the kernel copies it.
    assert {call.op.type for call in tried} - shared <= {"Reverse", "ReverseV2"}


def test_a_scan_keeps_apart_the_lanes_of_its_other_axes():
    for call in calls("scans"):
        x, axis = call.inputs
        if not x.size:
            continue
        expected = np.apply_along_axis(lambda lane, f: f([lane, np.int32(0)])[0], axis, x, call)
        assert_same(call(call.inputs)[0], expected, call.label)


@pytest.mark.parametrize("trait", ["assigns", "scatters"])
def test_an_op_that_changes_a_variable_declares_it(trait):
    changers = [definition for definition in OPS.values() if getattr(definition, trait)]
    assert changers
    for definition in changers:
        first = signatures.signature(definition.type).inputs[0]
        assert first.is_ref or first.name in definition.writes, definition.type


def test_every_op_that_writes_at_indices_scatters():
    for op_type, definition in OPS.items():
        inputs = signatures.signature(op_type).inputs
        writes = definition.writes or any(x.is_ref and x.dtype != "string" for x in inputs)
        has_indices = any(x.name == "indices" for x in inputs)
        assert definition.scatters == bool(writes and has_indices), op_type
