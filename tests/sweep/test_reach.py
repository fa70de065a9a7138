"""No op escapes comparison with TensorFlow: each is swept, or run by a recorded case."""

import pytest
from observations import load_cases, load_expected, observe
from sweep_checks import find_faults
from sweep_table import ROWS
from sweep_trials import load_answers

import jflow as tf
from jflow.data import kernels as dataset_kernels
from jflow.graph.registry import OPS
from jflow.ir.op import Op
from jflow.ops import collectives

# The conformance areas that hold the ops which the table lacks, richest first. After a dot comes
# the start of a name, where few of an area's cases are needed.
AREAS = """
    raw_state queue_families checkpoints.v1_files checkpoints.shards_merge
    nested_control.gather_in_a_loop seldom_used.imported_summary precision_and_memory.Bytes
    sparse_ops image_ops ctc summaries random_ops signals control_flow host_ops convolutions
    array_families linear_algebra decoding text datasets inputs iterator_state version_2.scale
    quantized keyed_state published_ops
    stored_ops autograph.anonymous autograph.datasets eager.version_2_shuffles
    ragged.gradients ragged.datasets ragged.tf.raw_ops ragged.tf.gather
""".split()  # noqa: SIM905

UNCOMPARED = {
    "Const": "lowering takes its value and calls no kernel; every row uses it",
    "HostConst": "likewise a constant",
    "Vjp": "jflow's own op, which the gradient of the RGBToHSV row runs",
    **dict.fromkeys(collectives.TYPES, "TensorFlow lacks Horovod's ops; see hosts/test_horovod.py"),
    "EagerResource": "jflow's own op, which the case eager.datasets runs",
    "DeepCopy": "lowering puts its input in its place, which a case in raw_state checks",
    "NoOp": "it computes nothing",
    "ControlTrigger": "it computes nothing",
    "MaxPoolGradGradWithArgmax": "TensorFlow has only a GPU kernel",
    "QuantizedReluX": "TensorFlow has no kernel; ops/test_quantized.py holds it to QuantizedRelu6",
    **dict.fromkeys(
        [name for name in OPS if name.startswith("CudnnRNN")],
        "TensorFlow has only GPU kernels; see ops/test_cudnn_ops.py",
    ),
    "BytesInUse": "TensorFlow has only a GPU kernel",
    "MaxBytesInUse": "TensorFlow has only a GPU kernel",
    "ImageProjectiveTransform": "tf.contrib builds only V2, whose kernel this shares",
    "Placeholder": "its kernel only reports that it was not fed; every row feeds one",
    "PlaceholderV2": "it shares that kernel",
    "VariableV2": "lowering finds its cell and calls no kernel; every `Held` input is one",
    "VarHandleOp": "likewise, for the rows of resource ops",
    "Variable": "likewise, for the `reshaped` rows",
    "TemporaryVariable": "likewise, for the `temporary` row",
    "FixedLengthRecordReader": "TensorFlow's kernel fails for want of an attribute of V2",
    "MutableDenseHashTable": "TensorFlow's kernel fails for want of an input of V2",
    "TPUReplicatedInput": "TensorFlow runs it only on a TPU; see passes/test_replication.py",
    "TPUReplicatedOutput": "likewise",
    "CrossReplicaSum": "likewise",
    "HistoryWrite": "TensorFlow refuses second derivatives of loops; see runtime/test_order.py",
}


@pytest.fixture
def computed(monkeypatch):
    """Collect the type of each op whose kernel gives a result."""
    found, compute = set(), Op.compute

    def watched(op, cx, values):
        results = compute(op, cx, values)
        found.add(op.type)
        return results

    monkeypatch.setenv("JFLOW_TIER", "interpret")
    monkeypatch.setattr(Op, "compute", watched)
    return found


def test_every_op_is_compared_with_tensorflow(computed):
    dataset_kernels.register_all()
    # The ops of `interop/` are registered on first use, and tests/interop compares them with JAX.
    ours = [name for name, found in OPS.items() if ".interop." not in found.kernel.__module__]
    wanted = set(ours) - {row.op_type for row in ROWS} - set(UNCOMPARED)
    answers = load_answers()
    scripts = [(row, *next(iter(answers[row.name].items()))) for row in ROWS if row.script]
    assert not find_faults([trial for trial in scripts if "outputs" in trial[2]], "data fed")
    for area, _, start in (entry.partition(".") for entry in AREAS):
        for name, case in load_cases(area).items():
            if not wanted <= computed and name.startswith(start) and name in load_expected(area):
                observe(tf, case)
    assert wanted <= computed, f"add rows or name an area in AREAS for {sorted(wanted - computed)}"


def test_no_excuse_is_stale():
    assert set(UNCOMPARED) <= set(OPS) - {row.op_type for row in ROWS}
