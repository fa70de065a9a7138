"""The benchmark's steps lower for GPUs and TPUs, so that no path works only on the CPU."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla.device_map import DeviceMap
from jflow.runtime.placement import Placement

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/workloads.py"))["WORKLOADS"]

# These repeat the steps of other workloads, on other input.
REPEATS = ("queue", "dataset", "ragged", "jpeg")


class Elsewhere(Placement):
    def __init__(self, platform):
        super().__init__()
        self._device_map = DeviceMap()
        self._device_map.platform = "gpu" if platform == "cuda" else platform

    def device_map(self, segment, values):
        return self._device_map


class Explaining:
    """Stands in for a session, and traces what it is asked to run."""

    def __init__(self, platform):
        self.session, self.programs = tf.Session(), []
        self.session._engine.placement = Elsewhere(platform)

    def run(self, fetches, feed_dict):
        explanation = tf.explain(self.session, fetches, feed_dict)
        assert set(explanation.tiers) == {"compiled"}
        self.programs += [section.program for section in explanation._sections]
        return np.zeros([2, 2])


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", [name for name in WORKLOADS if name not in REPEATS])
def test_a_step_lowers(monkeypatch, name, platform):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    step, explaining = WORKLOADS[name](tf), Explaining(platform)
    step(explaining)
    assert explaining.programs
    for program in explaining.programs:
        with jax.enable_x64(True):
            arguments, _ = program._traced.in_avals
            exported = jax.export.export(program._jitted, platforms=[platform])(*arguments)
        assert exported.platforms == (platform,)
        assert "callback" not in exported.mlir_module()
