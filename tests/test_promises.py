"""The names, parameters and flags that are jflow's own. Add to these, and never change one."""

import argparse
import functools
import inspect
import re

import pytest

import jflow as tf
from jflow.cli.main import _COMMANDS

SIGNATURES = {
    "configure": "",
    "install": "",
    "explain": "session, fetches, feed_dict=None",
    "Session": "target='', graph=None, config=None, *, mesh=None, precision=None",
    "distributed.Strategy": "mesh, *, rules=<factory>, fsdp=False, gradient_dtype=None, "
    "memory_limit=None",
    "distributed.initialize": "coordinator=None, processes=None, process_id=None, *, detect=None, "
    "own_data=False",
    "distributed.process_count": "",
    "distributed.process_index": "",
    "distributed.shard": "value, *axes",
    "interop.export": "model, inputs=None, outputs=None, path=None, *, feed_dict=None, "
    "shapes=None, key=None, signature='serving_default', platforms=('cpu', 'cuda', 'tpu')",
    "interop.flax_layer": "module, name=None, *, variables=None",
    "interop.jax_op": "function, name=None",
    "interop.load": "path",
    "interop.to_duckdb": "connection, name, model, inputs=None, outputs=None, **options",
    "interop.to_flax": "session, inputs, outputs, *, feed_dict=None, updates=(), rngs=None",
    "interop.to_jax": "session, inputs, outputs, *, feed_dict=None, updates=None",
    "interop.to_spark": "spark, name, model, inputs=None, outputs=None, **options",
    "train.OptaxOptimizer": "transformation, name='Optax'",
}
FLAGS = {
    "run": """
        -m --no-numpy-aliases --checkpoint-format --profile --mesh --devices --shard --fsdp
        --gradient-dtype --memory-limit --processes --coordinator --process-id --detect --own-data
        --max-restarts --precision --python2
    """,
    "pip": "-r -c -e -i -f --extra-index-url --trusted-host --no-index --no-cache-dir --pre -q -U",
    "check": "--python2",
    "convert": "--to --force",
    "inspect": "",
    "export": "--feed --fetch --set --shape --platform --signature --seed",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_parameters(name):
    parameters = inspect.signature(functools.reduce(getattr, name.split("."), tf)).parameters
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters.values()]
    assert str(inspect.Signature(bare)) == f"({SIGNATURES[name]})"


@pytest.mark.parametrize("module", ["distributed", "interop"])
def test_every_name_is_pinned(module):
    names = set(dir(getattr(tf, module))) - {"horovod"}  # Those names are Horovod's own.
    assert {f"{module}.{name}" for name in names} <= SIGNATURES.keys()


@pytest.mark.parametrize("command", _COMMANDS)
def test_flags(command):
    parser = argparse.ArgumentParser(add_help=False)
    _COMMANDS[command].add_arguments(parser)
    flags = re.findall(r"^  (-[\w-]+)", parser.format_help(), re.M)
    assert sorted(flags) == sorted(FLAGS[command].split())
