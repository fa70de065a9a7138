"""Each op gives TensorFlow 1.15.5's recorded answers, in every dtype and on awkward values.

By default the interpreter tries every answer. The compiler tries a fifth, and every float32 answer
of an op without state. With SWEEP=all, both try every answer, with each mixture of fed and constant
inputs.
"""

import collections
import os

import pytest
from sweep_checks import find_faults
from sweep_table import ROWS, STATEFUL, STATELESS
from sweep_trials import FEEDINGS, load_answers

from jflow.ir.op import Op

IS_FULL = os.environ.get("SWEEP") == "all"
ANSWERS = load_answers()
PROGRAM_SIZE = 50

# XLA's own forms of these differ from NumPy's, so their kernels take care to make the tiers agree.
DELICATE = {"Pow": "int64", "ResourceScatterDiv": "float16", "scatter_and_gather": "bool"}
DELICATE |= {"split_and_read": "float32"}


def batches(kind, rows):
    every = [(row, *pair) for row in rows for pair in ANSWERS.get(row.name, {}).items()]
    plans = [("interpret", "data fed", every)]
    if IS_FULL:
        plans = [(tier, way, every) for tier in ("interpret", "compile") for way in FEEDINGS]
    else:
        whole = "float32" if kind == "stateless" else None
        sample = [
            (row, dtype, answer)
            for number, (row, dtype, answer) in enumerate(every)
            if dtype in (whole, DELICATE.get(row.op_type)) or number % 5 == 0
        ]
        plans.append(("compile", "data fed", sample))
    for tier, feeding, trials in plans:
        for start in range(0, len(trials), PROGRAM_SIZE):
            batch = trials[start : start + PROGRAM_SIZE]
            ops = f"{batch[0][0].op_type} to {batch[-1][0].op_type}"
            yield pytest.param(
                tier,
                feeding,
                batch,
                id=f"{kind}, {tier}, {feeding}, {start}: {ops}",
                marks=[pytest.mark.sampled(2)] * (tier == "compile" and kind == "stateful"),
            )


@pytest.fixture
def converted(monkeypatch):
    """Collect the ops whose kernels give a dtype that the runtime has to put right."""
    found, compute = set(), Op.compute

    def watched(op, cx, values):
        results = compute(op, cx, values)
        if op.converts:
            found.add((op.type, *(tensor.dtype.name for tensor in op.source.outputs)))
        return results

    monkeypatch.setattr(Op, "compute", watched)
    return found


@pytest.mark.parametrize(
    "tier_name, feeding, trials", [*batches("stateless", STATELESS), *batches("stateful", STATEFUL)]
)
def test_answers(monkeypatch, cross_checked, converted, tier_name, feeding, trials):
    monkeypatch.setenv("JFLOW_TIER", tier_name)
    faults = find_faults(trials, feeding)
    assert not faults, "\n".join(faults)
    assert not converted


def test_each_row_has_its_own_answers():
    counts = collections.Counter(row.name for row in ROWS)
    assert [name for name, count in counts.items() if count > 1] == []
    assert [name for name in counts if not ANSWERS.get(name)] == [], "run tests/sweep/record.py"
