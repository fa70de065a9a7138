"""Fixtures: the compiler's insides, a new Python, certificates, and an S3 server's folder."""

import os
import re
import subprocess
import sys
import textwrap
import uuid

import numpy as np
import pytest
import s3_server

import jflow as tf
from jflow.backends.numpy import codegen
from jflow.graph.context import DEAD
from jflow.graph.shapes import compatible
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import evaluate
from jflow.ir.op import ON_CONSTANTS
from jflow.ir.values import Kind
from jflow.passes.specialization import specialize
from jflow.passes.target import Target
from jflow.platform import subnormals
from jflow.runtime import unspecialized
from jflow.runtime.signatures import Signature


def bits(value):
    if value is DEAD:
        return None
    value = np.asarray(value)
    content = repr(value.tolist()) if value.dtype == object else value.tobytes()
    return value.dtype, value.shape, content


def disagreement(node, inputs, outputs):
    """Say how a second run of a node, specialized and generated, would differ from its first."""
    op = node.op
    given = [value.with_shape(None) for value in node.inputs]
    alone = Block(given, [Node(op, tuple(given), node.outputs)], node.outputs[: len(outputs)])
    block = specialize(alone, Target(**vars(Signature.of(inputs, op.concrete))))
    for value, output in zip(block.results, outputs):
        if value.kind is not Kind.TOKEN and not compatible(value.shape, output.shape):
            return f"{op.type} has a wrong shape rule"
    if not op.pure:
        return None
    again = codegen.generate(block)(ON_CONSTANTS, inputs)
    if list(map(bits, again)) != list(map(bits, outputs)):
        return f"{op.type} gives other bits"
    is_fresh = block.nodes and not (op.definition.reshapes or op.definition.views)
    if is_fresh and codegen.lowered(block.nodes[0]) not in (None, codegen.registry.passed_on):  # noqa: SIM102
        if any(np.may_share_memory(again[0], value) for value in inputs):
            return f"{op.type} gives a view"
    return None


@pytest.fixture
def cross_checked(monkeypatch):
    """Most cases run once, so compare each op's results with what a second run would compute."""
    found = []

    def apply(cx, node, inputs):
        outputs = node.op.run(cx, inputs)
        found.append(disagreement(node, inputs, outputs))
        return outputs

    checked = subnormals.flushed(lambda *given: evaluate(*given, apply))
    monkeypatch.setattr(unspecialized, "_evaluate", checked)
    yield
    assert not set(filter(None, found))


@pytest.fixture
def printed(monkeypatch):
    """Give a run's IR after a stage, as lines without the comments."""
    monkeypatch.setenv("JFLOW_TIER", "compile")

    def show(stage, fetches, feeds=None, **options):
        text = tf.explain(tf.Session(**options), fetches, feeds).ir(stage)
        return [line.partition("  #")[0].strip() for line in text.splitlines() if line[0] != "#"]

    return show


@pytest.fixture
def op_types(printed):
    """Give the types of a run's nodes after a stage, in order."""
    return lambda *given, **options: re.findall(r"= (\w+)\(", "\n".join(printed(*given, **options)))


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with s3_server.serving(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def s3(s3_environment, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "S3_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4().hex}"


CERTIFICATES = {
    "member": ("ca", "/CN=member", "URI:spiffe://job/member"),
    "host": ("ca", "/CN=host", "IP:127.0.0.1"),
    "neighbour": ("ca", "/CN=neighbour", "URI:spiffe://other/member,IP:127.0.0.1"),
    "nameless": ("ca", "/O=job", "URI:spiffe://job/nameless"),
    "stranger": ("other", "/CN=member", "URI:spiffe://job/member"),
}


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, subject, options=""):
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        command = f"openssl req -x509 {key} -out {name}.pem -subj {subject} {options}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    make("ca", "/CN=ca"), make("other", "/CN=other")
    for name, (issuer, subject, names) in CERTIFICATES.items():
        extensions = f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE"
        make(name, subject, f"-CA {issuer}.pem -CAkey {issuer}.key {extensions}")
    return folder


@pytest.fixture
def python(tmp_path):
    """Run Python in a folder whose `program.py` holds `source`, with none of our settings."""
    folder = tmp_path / "mon modèle"
    folder.mkdir()
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "JFLOW_", "XLA_"))
    }
    environment = {**inherited, "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def run(*arguments, source="", status=0):
        text = textwrap.dedent(source)
        (folder / "program.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run
