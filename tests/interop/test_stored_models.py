"""Frozen graphs, checkpoints and SavedModels, taken into JAX and through `jflow export`."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import jflow as tf
from jflow.cli.main import main
from jflow.interop.stored_models import open_model

FILES = Path(__file__).parents[1] / "formats" / "files"


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), found, expected)


def recorded(folder, *numbers):
    """Read inputs, and the results that TensorFlow gave for them."""
    with np.load(FILES / folder / "expected.npz") as arrays:
        return [arrays[f"array{number}"] for number in numbers]


FROZEN = {
    "frozen_convnet": ("images:0", {}, "logits:0", (0, 2)),
    "frozen_lstm": ("x:0", {"lengths:0": np.int32([7, 0, 4])}, "outputs:0", (0, 2)),
}


@pytest.mark.parametrize("folder", FROZEN)
def test_a_frozen_graph_in_value_and_gradient(folder):
    source, others, result, numbers = FROZEN[folder]
    value, expected = recorded(folder, *numbers)
    session, _ = open_model(FILES / folder / "frozen.pb")
    x, y = map(session.graph.get_tensor_by_name, (source, result))
    [slope] = session.run(tf.gradients(tf.square(y), x), {x: value, **others})
    function, variables = tf.interop.to_jax(session, [x, *others], y)

    def loss(value, *others):
        found = function(variables, value, *others)
        return (found**2).sum(), found

    assert_close(jax.jit(jax.grad(loss, has_aux=True))(value, *others.values()), (slope, expected))


def test_the_command_exports_a_frozen_lstm(tmp_path, capsys):
    model, path = str(FILES / "frozen_lstm" / "frozen.pb"), str(tmp_path / "lstm.jax")
    options = "--feed x --feed lengths --fetch outputs --fetch memory:0".split()  # noqa: SIM905
    assert main(["export", model, path, *options]) == 0
    assert "for cpu, cuda, tpu.\ncall(float32[batch," in capsys.readouterr().out
    x, outputs, memory = recorded("frozen_lstm", 1, 4, 5)
    found = tf.interop.load(path).call(x, np.int32([2, 3]))
    assert_close(found, {"outputs": outputs, "memory:0": memory})


def trained_with_dropout():
    x, keep = tf.placeholder(tf.float32, name="x"), tf.placeholder(tf.float32, [], "keep")
    y = tf.multiply(tf.nn.dropout(x, keep_prob=keep), tf.Variable([1.0, 2.0]), "y")
    train = tf.train.OptaxOptimizer(optax.sgd(1.0, momentum=0.5)).minimize(tf.reduce_sum(y))
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(train, {x: [[-1, -1]], keep: 1})
    return session


def test_another_process_exports_a_checkpoint(tmp_path):
    session = trained_with_dropout()
    tf.train.Saver().save(session, str(tmp_path / "model"))
    options = "--feed x --shape x=batch,2 --fetch y --set keep=1 --seed 0 --platform cpu"
    command = [sys.executable, "-m", "jflow", "export", tmp_path, tmp_path / "model.jax"]
    subprocess.run([*command, *options.split()], check=True)
    assert tf.interop.load(tmp_path / "model.jax").call(np.ones((1, 2), "f")).tolist() == [[2, 3]]


def test_a_saved_model_brings_its_signature(tmp_path):
    a, b = (tf.placeholder(tf.float32, [None]) for _ in range(2))
    y = (a - b) * tf.Variable(2.0)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(tmp_path / "model"), {"b": b, "a": a}, {"y": y})
    exported = tf.interop.export(tmp_path / "model")
    assert exported.call(np.float32([5]), np.float32([1]))["y"].tolist() == [8]
    with pytest.raises(ValueError, match=r"a signature among \['serving_default'\]"):
        tf.interop.export(tmp_path / "model", signature="classify")


MISTAKES = {
    "no such model": ("nothing --feed x --fetch y", "is not a frozen graph"),
    "another kind of file": ("frozen_lstm/expected.npz --feed x --fetch y", "Cannot parse"),
    "no names": ("frozen_lstm/frozen.pb", "Name the model's inputs and outputs"),
    "a wrong name": ("frozen_lstm/frozen.pb --feed x --fetch output", "Similar names: outputs"),
    "a missing feed": ("frozen_lstm/frozen.pb --feed x --fetch outputs", "'lengths' has no value"),
    "strings": ("saved_model/model", "cannot be part of a JAX function"),
    "a platform": ("saved_model/model --platform gpu", "list of cpu, cuda, rocm or tpu"),
}


@pytest.mark.parametrize("arguments, words", MISTAKES.values(), ids=MISTAKES)
def test_the_command_explains_a_mistake(tmp_path, capsys, arguments, words):
    model, *options = arguments.split()
    assert main(["export", str(FILES / model), str(tmp_path / "model.jax"), *options]) == 1
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
