"""What editors and type checkers see of the public names."""

import subprocess
import sys
from pathlib import Path

import jedi
import pytest

import jflow as tf

ROOT = Path(__file__).resolve().parents[2]


def script(ending):
    project = jedi.Project(ROOT, smart_sys_path=False, added_sys_path=[str(ROOT)])
    environment = jedi.InterpreterEnvironment()
    return jedi.Script(f"import jflow as tf\n{ending}", project=project, environment=environment)


def test_the_stubs_are_current():
    """In a new process, since what `tf.raw_ops` lists depends on what was imported before."""
    command = [sys.executable, ROOT / "tools" / "stubs.py", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_stubs_are_valid_python():
    paths = list((ROOT / "jflow-stubs").rglob("*.pyi"))
    assert paths and all(compile(path.read_text(), path, "exec") for path in paths)


@pytest.mark.parametrize("path", ["tf", "tf.nn", "tf.train", "tf.compat.v1.nn", "tf.contrib.slim"])
def test_an_editor_completes_every_name(path):
    assert {found.name for found in script(f"{path}.").complete()} >= set(
        eval(path, {"tf": tf}).__all__
    )


SIGNATURES = {
    "tf.nn.softmax": "logits axis name",
    "tf.linalg.inv": "input adjoint name",
    "tf.nn.max_pool": "value ksize strides padding",
    "tf.keras.layers.Dense": "units activation use_bias",
    "tf.raw_ops.Sum": "input axis keep_dims name",
    "tf.train.AdamOptimizer().minimize": "loss global_step var_list",
}


@pytest.mark.parametrize("function, start", SIGNATURES.items(), ids=SIGNATURES)
def test_an_editor_shows_the_parameters(function, start):
    signature = script(f"{function}(").get_signatures()[0]
    assert " ".join(parameter.name for parameter in signature.params).startswith(start)
