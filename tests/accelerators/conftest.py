"""Compiling for H100s that are not there. JAX's CUDA plugin needs only a description of one."""

import functools
import math
import os
import re
from pathlib import Path

import jax
import pytest

import jflow as tf
from jflow.backends.xla.device_map import DeviceMap
from jflow.distributed import report
from jflow.distributed.devices import Devices

# Autotuning would run kernels. The other flag saves time, after the HLO is final.
FLAGS = "--xla_gpu_autotune_level=0", "--xla_gpu_disable_gpuasm_optimizations=true"

CALLED = re.compile(r"(?:calls|body|condition|to_apply)=(%[\w.-]+)")
# XLA fills several buffers with zeros by copying a broadcast inside a fusion, which reads nothing.
COPY = re.compile(r"= \w+\[([\d,]*)\]\S* copy(?:-start)?\(%(?!broadcast)")


class Step:
    """What XLA made of a run, which must have exactly one compiled part."""

    def __init__(self, explanation):
        [program] = [part.program for part in explanation._sections if part.tier == "compiled"]
        self.tiers, self.hlo = explanation.tiers, explanation.hlo
        self.platform = program.device_map.platform
        self.memory = program.executable.memory_analysis()
        self.variables = [cell.op for cell in program._original.reads]
        self.written = [cell.op for cell in program._original.writes]
        self.trained = [each.op for each in tf.trainable_variables() if each.op in self.written]
        self.collectives = report.collectives(self.hlo)
        self.sent = sum(each.nbytes for each in self.collectives)

    @functools.cached_property
    def in_loops(self):
        """The text of each computation that runs on every trip of a loop."""
        computations = dict(re.findall(r"^(%\S+) \(.*\{\n((?:  .*\n)+)", self.hlo, re.MULTILINE))
        names = re.findall(r"(?:body|condition)=(%[\w.-]+)", self.hlo)
        for name in names:
            names += set(CALLED.findall(computations[name])).difference(names)
        return "".join(computations[name] for name in names)

    def largest_copy(self, text=None):
        """Give its number of elements."""
        shapes = COPY.findall(self.hlo if text is None else text)
        return max((math.prod(map(int, filter(None, s.split(",")))) for s in shapes), default=0)


@pytest.fixture(scope="session")
def h100s():
    from jax.experimental import topologies

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XLA_FLAGS", " ".join([os.environ.get("XLA_FLAGS", ""), *FLAGS]))
        jax.config.update("jax_platforms", "cpu")
        card = Path(__file__).with_name("h100.txtpb").read_text()
        yield topologies.get_topology_desc("", "cuda", target_config=card, topology="1x1x8").devices


@pytest.fixture(scope="session")
def compile_step(h100s):
    """Compile a run for the first H100, or for a mesh of them."""

    def compile_step(fetches, feeds, mesh=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JFLOW_TIER", "compile")
            patch.setattr(Devices, "_find", lambda _: (jax.devices("cpu"), h100s))
            # These devices have no memory in which to put a constant.
            patch.setattr(DeviceMap, "constant", lambda self, owner, value: value)
            return Step(tf.explain(tf.Session(mesh=mesh), fetches, feeds))

    return compile_step
