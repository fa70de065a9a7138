"""No stateless op escapes comparison with TensorFlow: each is swept, or run by a recorded case."""

import pytest
from observations import load_cases, load_expected, observe
from sweep_table import ROWS

import jflow as tf
from jflow._src.graph.registry import KERNELS
from jflow._src.graph.signatures import signature
from jflow._src.runtime.steps import KernelStep

# The conformance areas that hold the ops which the table lacks, richest first.
AREAS = """
    sparse_ops image_ops ctc summaries random_ops signals control_flow host_ops convolutions
    array_families linear_algebra decoding text
""".split()  # noqa: SIM905

UNCOMPARED = {
    "Const": "the planner takes its value and calls no kernel; every row uses it",
    "HostConst": "likewise a constant",
    "Vjp": "jflow's own op, which the gradient of the RGBToHSV row runs",
    "NoOp": "it computes nothing",
    "ControlTrigger": "it computes nothing",
    "MaxPoolGradGradWithArgmax": "TensorFlow has only a GPU kernel",
    "ImageProjectiveTransform": "tf.contrib builds only V2, whose kernel this shares",
}


def is_stateless(op_type):
    declared, override = signature(op_type), KERNELS[op_type].stateful
    has_refs = any(argument.is_ref for argument in declared.inputs + declared.outputs)
    return not (has_refs or (declared.stateful if override is None else override))


@pytest.fixture
def computed(monkeypatch):
    """Collect the type of each op whose kernel gives a result."""
    found, compute = set(), KernelStep.compute

    def watched(step, cx, values):
        results = compute(step, cx, values)
        found.add(step.op.type)
        return results

    monkeypatch.setenv("JFLOW_TIER", "interpret")
    monkeypatch.setattr(KernelStep, "compute", watched)
    return found


def test_every_stateless_op_is_compared_with_tensorflow(computed):
    # The ops of `interop/` are registered on first use, and tests/interop compares them with JAX.
    ours = [name for name, found in KERNELS.items() if ".interop." not in found.function.__module__]
    wanted = set(filter(is_stateless, ours)) - {row.op_type for row in ROWS} - set(UNCOMPARED)
    for area in AREAS:
        for name, case in load_cases(area).items():
            if not wanted <= computed and name in load_expected(area):
                observe(tf, case)
    assert sorted(wanted - computed) == [], "add rows for these, or name their area in AREAS"


def test_no_excuse_is_stale():
    assert set(UNCOMPARED) <= set(KERNELS) - {row.op_type for row in ROWS}
