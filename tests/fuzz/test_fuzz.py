"""The fuzzing targets read their seeds, and survive damage to them and all that a search found."""

import random
from pathlib import Path

import pytest
from fuzz_nodes import OP_TYPES, graph_of
from fuzz_targets import TARGETS, attempt

FOUND = sorted(Path(__file__).with_name("found").glob("*"))


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_read_and_damage_is_refused(name):
    generator, outcomes = random.Random(0), set()
    for seed in TARGETS[name][1]:
        assert attempt(name, seed)
        for _ in range(20):
            at = generator.randrange(len(seed))
            outcomes.add(attempt(name, seed[:at]))
            outcomes.add(attempt(name, seed[:at] + generator.randbytes(1) + seed[at + 1 :]))
    assert False in outcomes


def test_each_op_with_odd_inputs_is_imported_or_refused():
    generator = random.Random(0)
    assert {attempt("graph_def", graph_of(op, generator)) for op in OP_TYPES} == {True, False}


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.name)
def test_found_input_is_refused(path):
    assert not attempt(path.name.partition("-")[0], path.read_bytes())
