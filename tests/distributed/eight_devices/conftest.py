import runpy
from pathlib import Path

import numpy as np
import pytest

import jflow as tf

WORKLOADS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/workloads.py"))["WORKLOADS"]


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")


@pytest.fixture
def explain_workload():
    """Explain one step of a benchmark workload, which runs nothing."""

    def explain(name, mesh):
        with tf.Graph().as_default():
            step, asked = WORKLOADS[name](tf), []

            class Recorder:
                def run(self, *arguments):
                    asked.extend(arguments)
                    return np.zeros([2, 2])

            step(Recorder())
            return tf.explain(tf.Session(mesh=mesh), *asked)

    return explain


@pytest.fixture
def train():
    """Give the losses and the last variables of `build()`, which returns `(loss, step, feeds)`."""

    def run(build, **options):
        with tf.Graph().as_default():
            tf.set_random_seed(1)
            loss, step, feeds = build(np.random.default_rng(0))
            with tf.Session(**options) as session:
                initialize(session)
                losses = [session.run([loss, step], feed)[0] for feed in feeds]
                return [np.array(losses), *session.run(tf.global_variables())]

    return run


def initialize(session):
    """In NumPy, since compiling the initializers would take most of these tests' time."""
    session._engine.tier, tier = "interpret", session._engine.tier
    session.run(tf.global_variables_initializer())
    session._engine.tier = tier


@pytest.fixture
def shares():
    """Give the shape of the part of a variable that each device holds."""

    def find(session, variable):
        array = session._engine.store.cell(variable.op).device
        return {shard.device.id: shard.data.shape for shard in array.addressable_shards}

    return find
