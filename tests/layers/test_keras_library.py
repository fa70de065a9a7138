"""Keras's applications, drawings, towers and wrappers for scikit-learn."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jflow as tf

L = tf.keras.layers


def test_an_application_has_tensorflows_weights():
    model = tf.keras.applications.VGG16(False, None, input_shape=(32, 32, 3), pooling="avg")
    assert (model.count_params(), model.output_shape) == (14_714_688, (None, 512))
    assert model.weights[-1].name == "block5_conv3/bias:0"


_NETWORKS = """DenseNet121 InceptionResNetV2 InceptionV3 MobileNet MobileNetV2 NASNetMobile ResNet50
ResNet50V2 VGG19 Xception"""


@pytest.mark.tensorflow
@pytest.mark.parametrize("name", _NETWORKS.split())
def test_an_application_predicts_as_in_tensorflow(name):
    script = str(Path(__file__).with_name("describe_application.py"))
    commands = [os.environ["TF1"]], [sys.executable, "-m", "jflow", "run"]
    theirs, ours = (json.loads(subprocess.check_output([*c, script, name])) for c in commands)
    assert (ours["layers"], ours["weights"]) == (theirs["layers"], theirs["weights"])
    scale = np.abs(theirs["features"]).max()
    np.testing.assert_allclose(ours["features"], theirs["features"], atol=1e-4 * scale)


def nested_model():
    inner = tf.keras.Sequential([L.Dense(2, input_shape=[2], name="within")], "inner")
    x = tf.keras.Input([2], name="x")
    return tf.keras.Model(x, L.add([x, inner(x)], name="sum"))


@pytest.mark.parametrize(
    "expand, wanted",
    [
        (False, {("x", "inner"), ("inner", "sum"), ("x", "sum")}),
        (True, {("x", "within_input"), ("within", "sum"), ("x", "sum")}),
    ],
)
def test_a_drawing_links_the_layers(expand, wanted):
    pytest.importorskip("pydot")
    graph = tf.keras.utils.model_to_dot(nested_model(), expand_nested=expand)
    nodes = [node for part in (graph, *graph.get_subgraphs()) for node in part.get_nodes()]
    names = {node.get_name(): str(node.get_label()).partition(":")[0] for node in nodes}
    assert {
        (names[e.get_source()], names[e.get_destination()]) for e in graph.get_edges()
    } == wanted


def test_drawing_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydot", None)
    monkeypatch.setitem(sys.modules, "IPython.display", None)
    with pytest.raises(ImportError, match="pip install pydot"):
        tf.keras.utils.plot_model(nested_model())


def test_towers_share_the_weights_and_the_batch():
    model, x = nested_model(), np.arange(10.0).reshape(5, 2)
    towers = tf.keras.utils.multi_gpu_model(model, 2)
    assert (towers.weights, towers.output_names) == (model.weights, ["sum"])
    np.testing.assert_allclose(towers.predict(x), model.predict(x), rtol=1e-6)


def linear_model(units=2, activation="softmax", loss="categorical_crossentropy"):
    layer = L.Dense(units, activation, kernel_initializer="zeros", input_shape=[1])
    model = tf.keras.Sequential([layer])
    model.compile(tf.keras.optimizers.SGD(0.5), loss, ["accuracy"])
    return model


def test_a_classifier_takes_any_labels():
    wrapper = tf.keras.wrappers.scikit_learn.KerasClassifier(linear_model, epochs=2, verbose=0)
    x, y = np.float32([[-1], [1]]), np.array(["low", "high"])
    assert len(wrapper.fit(x, y).epoch) == 2
    assert (wrapper.predict(x).tolist(), wrapper.score(x, y)) == (["low", "high"], 1)
    assert wrapper.predict_proba(x).argmax(1).tolist() == [1, 0]
    with pytest.raises(ValueError, match="depth is no argument"):
        wrapper.set_params(depth=3)


def test_a_regressor_scores_by_its_loss():
    options = {"units": 1, "activation": None, "loss": "mse", "verbose": 0}
    wrapper = tf.keras.wrappers.scikit_learn.KerasRegressor(linear_model, **options)
    x = np.float32([[-1], [1]])
    wrapper.fit(x, [-3, 3])
    assert wrapper.predict(x).tolist() == [-3, 3]
    assert wrapper.score(x, np.float32([-1, 1])) == -4
