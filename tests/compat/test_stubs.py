"""What editors and type checkers see of the public names."""

import runpy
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
    tool = runpy.run_path(str(ROOT / "tools" / "stubs.py"))
    stored, current = tool["stored_files"](), tool["current_files"]()
    stale = [name for name in {*stored, *current} if stored.get(name) != current.get(name)]
    assert sorted(stale) == [], "Run `python tools/stubs.py`."
    for name, text in stored.items():
        compile(text, name, "exec")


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
