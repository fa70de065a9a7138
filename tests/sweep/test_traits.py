"""Each kernel agrees with its traits, shape rule and NumPy lowering, on the sweep's inputs."""

import numpy as np
import pytest
from sweep_table import STATELESS
from sweep_trials import Trial, load_answers

import jflow as tf
from jflow.graph import registry, signatures
from jflow.graph.context import DEAD, Context
from jflow.graph.registry import OPS
from jflow.graph.shape_rules import Operand

ANSWERS = load_answers()


class Call:
    """A row's op in one dtype, whose kernel can be called on any values."""

    def __init__(self, row, dtype):
        with tf.Graph().as_default():
            trial = Trial(tf, row, dtype, "shapes unknown")
        self.op, self.definition = trial.outputs[0].op, OPS[row.op_type]
        self.inputs = [trial.feeds[tensor] for tensor in self.op.inputs]
        self.label = f"{row.name} in {dtype}"
        names = self.definition.concrete
        names = names(self.op) if callable(names) else names
        groups = zip(self.op._signature.inputs, self.op._arguments(self.op.inputs))
        self.is_concrete = [
            argument.name in names for argument, group in groups for _ in tf.nest.flatten(group)
        ]

    def apply_rule(self, rule, inputs):
        return registry.bind(rule, self.op)(*self.op._arguments(inputs))

    def __call__(self, inputs):
        function = registry.bind(self.definition.kernel, self.op)
        with np.errstate(all="ignore"):
            result = function(Context(), *self.op._arguments(inputs))
        return listed(result)


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def calls(wanted, dtypes=1):
    """Give calls of the rows whose definitions are `wanted`, in dtypes that TensorFlow accepts."""
    found = []
    for row in STATELESS:
        if not row.script and wanted(OPS[row.op_type]) and not OPS[row.op_type].jax_only:
            accepted = [dtype for dtype, answer in ANSWERS[row.name].items() if "outputs" in answer]
            found += [Call(row, dtype) for dtype in accepted[:dtypes]]
    assert found
    return found


def assert_same(got, want, label):
    if np.asarray(want).dtype.kind not in "iubO":
        got, want = (np.asarray(x).astype(complex) for x in (got, want))
        np.testing.assert_allclose(got, want, rtol=1e-6, err_msg=label)
    else:
        np.testing.assert_array_equal(got, want, err_msg=label)


def test_an_elementwise_op_commutes_with_shuffling_its_inputs():
    for call in calls(lambda definition: definition.elementwise):
        if not call.op._attrs.get("incompatible_shape_error", True):
            continue
        (result,) = call(call.inputs)
        inputs = np.broadcast_arrays(*call.inputs)
        assert np.shape(result) == inputs[0].shape, call.label
        order = np.random.default_rng(0).permutation(inputs[0].size)
        (shuffled,) = call([x.ravel()[order] for x in inputs])
        assert_same(shuffled, np.ravel(result)[order], call.label)


def test_a_forwarding_op_gives_its_very_inputs():
    for call in calls(lambda definition: definition.forwards):
        results = call(call.inputs)[: len(call.inputs)]
        assert all(any(y is x for x in (*call.inputs, DEAD)) for y in results), call.label


def test_a_reshaping_op_keeps_the_elements_in_order():
    for call in calls(lambda definition: definition.reshapes):
        assert_same(np.ravel(call(call.inputs)[0]), call.inputs[0].ravel(), call.label)


def test_each_viewing_op_can_avoid_a_copy():
    tried = calls(lambda definition: definition.views)
    shared = {
        call.op.type
        for call in tried
        if any(np.shares_memory(x, y) for x in call.inputs for y in call(call.inputs))
    }
    # A reversed view of rows as short as the sweep's is slow to use, so the kernel copies it.
    assert {call.op.type for call in tried} - shared <= {"Reverse", "ReverseV2"}


def test_a_scan_keeps_apart_the_lanes_of_its_other_axes():
    for call in calls(lambda definition: definition.scans):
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


def test_a_shape_rule_is_exact_given_shapes_and_concrete_inputs():
    for call in calls(lambda definition: not (definition.host or definition.state)):
        if any(x.dtype == object for x in call.inputs):
            continue
        known = zip(call.inputs, call.is_concrete)
        operands = [Operand("", x.shape, x if is_concrete else None) for x, is_concrete in known]
        shapes = call.apply_rule(call.definition.shape, operands)
        results = call(call.inputs)
        shapes = shapes if isinstance(shapes, list) else [shapes] * len(results)
        for shape, result in zip(shapes, results, strict=True):
            assert result is DEAD or shape == np.shape(result), call.label


def bits(value):
    value = np.asarray(value)
    return value.dtype, value.shape, value.tolist() if value.dtype == object else value.tobytes()


def test_a_numpy_lowering_needs_only_shapes_and_gives_the_kernels_bits_in_a_new_array():
    for call in calls(lambda definition: "numpy" in definition.lowerings, dtypes=None):
        known = list(zip(call.inputs, call.is_concrete))
        blanks = [
            x if fixed else np.broadcast_to(np.zeros((), x.dtype), x.shape) for x, fixed in known
        ]
        function = call.apply_rule(call.definition.lowerings["numpy"], blanks)
        if function is None:
            continue
        varying = [x for x, fixed in known if not fixed]
        with np.errstate(all="ignore"):
            results, again = listed(function(*varying)), listed(function(*varying))
        assert list(map(bits, results)) == list(map(bits, call(call.inputs))), call.label
        if not (
            function is registry.passed_on or call.definition.views or call.definition.reshapes
        ):
            others = (*varying, *again)
            assert not any(np.shares_memory(x, y) for x in others for y in results), call.label
