"""Child processes, which choose their own number of devices."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from jflow.cli.main import main

HERE = Path(__file__).parent


def python(*arguments, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("JFLOW_", "JAX_NUM"))}
    environment = {**inherited, "JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "0"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_on_eight_devices():
    folder = HERE / "eight_devices"
    settings = {"JAX_NUM_CPU_DEVICES": "8", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    assert " passed" in python("-m", "pytest", "-q", folder, **settings)


def test_flags_put_an_unchanged_script_on_a_mesh(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import tensorflow as tf\n"
        "w = tf.Variable(tf.ones([4, 8]), name='w')\n"
        "print(tf.explain(tf.Session(), tf.reduce_sum(w)))\n"
    )
    flags = ["--devices", "4", "--mesh", "data=2,model=2", "--shard", "w=None,data+model"]
    assert "sharded (None, data+model), 32 B" in python(
        "-m", "jflow", "run", *flags, script, XDG_CACHE_HOME=str(tmp_path)
    )


def test_the_example_trains(tmp_path):
    example = HERE.parents[1] / "examples/meshes.py"
    command = "-m", "jflow", "run", "--devices", 8, example, "--only", "model"
    _, first, _, last = python(*command, XDG_CACHE_HOME=str(tmp_path)).replace(",", "").split()[2:]
    assert float(last) < float(first)


def test_a_plain_machine_does_not_import_jax():
    source = """if True:
        import sys, jflow as tf
        with tf.device("/gpu:0"):
            x = tf.ones([2, 2]) @ tf.ones([2, 2])
        session = tf.Session(config=tf.ConfigProto(gpu_options={"allow_growth": True}))
        print(session.run(x).sum(), len(session.list_devices()), tf.test.is_gpu_available())
        print("jax" in sys.modules)
    """
    assert python("-c", source).split() == ["8.0", "1", "False", "False"]


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--mesh 8", "is not a mesh"),
        ("--fsdp", "need --mesh"),
        ("--devices 0", "not a count"),
        ("--mesh auto --memory-limit lots", "not a size"),
        ("--mesh data=2 --memory-limit 1G", "guides only"),
        ("--mesh data=2 --shard table", "not a rule"),
    ],
)
def test_bad_flags(capsys, flags, message):
    with pytest.raises(SystemExit):
        main(["run", *flags.split(), "script.py"])
    assert message in capsys.readouterr().err
