"""SavedModels of Keras models that TensorFlow wrote or serves, and saves that fail."""

import contextlib
import errno
import json
import os
import subprocess
from pathlib import Path

import keras_saved_models
import numpy as np
import pytest
from keras_saved_models import MODELS, X, dense, observe, served, trained

import jflow as tf
from jflow.eager.graph import eager_mode
from jflow.formats.checkpoints import files

FOLDER = Path(__file__).with_name("keras")
MODES = {"graph": contextlib.nullcontext, "eager": eager_mode}
load_model = tf.keras.models.load_model


@pytest.fixture(autouse=True)
def interpreted(monkeypatch, tmp_path):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    monkeypatch.chdir(tmp_path)


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", MODELS)
def test_tensorflows_model_predicts_and_trains_without_its_code(name, mode):
    with MODES[mode]():
        model = load_model(FOLDER / name)
        assert bool(model.layers) == (name == "known_layers")
        model.save("again", save_format="tf")
        np.testing.assert_allclose(observe(model), recorded(name), 1e-4)
    np.testing.assert_allclose(served(tf, "again"), recorded(name)[:4], 1e-4)


@pytest.mark.parametrize("writer, reader", [("graph", "eager"), ("eager", "graph")])
@pytest.mark.parametrize("name", MODELS)
def test_jflows_model_predicts_and_trains_without_its_code(name, writer, reader):
    with MODES[writer]():
        model = trained(tf, name)
        model.save("model", save_format="tf")
        np.testing.assert_allclose(observe(model), recorded(name), 1e-4)
    with MODES[reader]():
        np.testing.assert_allclose(observe(load_model("model")), recorded(name), 1e-4)


@pytest.mark.parametrize("name", ["subclass", "known_layers"])
def test_a_loaded_model_has_tensorflows_signature(name):
    with eager_mode():
        outputs = load_model(FOLDER / name).signatures["serving_default"](tf.constant(X))
        np.testing.assert_allclose(outputs["output_1"][:, 0], recorded(name)[:4], 1e-4)


def test_the_golden_file_keeps_opening():
    model = load_model(FOLDER.with_name("golden") / "keras_saved_model")
    np.testing.assert_allclose(observe(model), recorded("subclass"), 1e-4)


def test_a_tape_follows_the_stored_ops():
    with eager_mode():
        gradients = []
        for model in (trained(tf, "subclass"), load_model(FOLDER / "subclass")):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(model(X, training=True) ** 2) + sum(model.losses)
            gradients.append(tape.gradient(loss, model.trainable_weights))
    for own, loaded in zip(*gradients, strict=True):
        np.testing.assert_allclose(loaded, own, 1e-4, 1e-5)


def test_custom_objects_bring_back_the_layers():
    model = trained(tf, "custom_layer")
    model.save("model", save_format="tf", include_optimizer=False)
    loaded = load_model("model", {"Attention": type(model.layers[0])})
    assert list(map(type, loaded.layers)) == list(map(type, model.layers))
    assert loaded.optimizer is None and model.optimizer is not None
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_table_and_its_file_go_with_the_model():
    Path("words.txt").write_text("a\nb\n")
    table = tf.contrib.lookup.index_table_from_file("words.txt")
    layers = [tf.keras.layers.Lambda(lambda x: table.lookup(x), input_shape=[], dtype="string")]
    tf.keras.Sequential(layers).save("model", save_format="tf")
    os.remove("words.txt")
    with tf.Graph().as_default(), tf.Session() as session:
        (x,) = (
            tf.saved_model.load(session, ["serve"], "model")
            .signature_def["serving_default"]
            .inputs.values()
        )
        assert session.run("StatefulPartitionedCall:0", {x.name: ["b", "c"]}).tolist() == [1, -1]


def test_the_tables_of_eager_feature_columns_are_made_anew():
    words, columns = {"word": np.array(["b", "a", "c"])}, tf.feature_column
    with eager_mode():
        known = columns.categorical_column_with_vocabulary_list("word", ["a", "b"])
        model = tf.keras.Sequential(
            [tf.keras.layers.DenseFeatures(columns.embedding_column(known, 2))]
        )
        expected = model.predict(words)
        model.save("model", save_format="tf")
        np.testing.assert_array_equal(load_model("model").predict(words), expected)
    served = tf.contrib.predictor.from_saved_model("model")({"word": words["word"][:, None]})
    np.testing.assert_array_equal(served["output_1"], expected)


def test_a_variable_that_the_model_does_not_hold_is_named():
    stray = tf.Variable(2.0, name="stray")
    model = tf.keras.Sequential([tf.keras.layers.Lambda(lambda x: x * stray, input_shape=[1])])
    with pytest.raises(AssertionError, match=r"'stray'.*attribute"):
        model.save("model", save_format="tf")


@pytest.mark.parametrize("syncs", range(3))
def test_a_failed_save_leaves_the_old_model_and_other_files(syncs, monkeypatch):
    def sync(descriptor):
        if os.path.isfile(f"/dev/fd/{descriptor}") and next(count) == syncs:
            raise OSError(errno.ENOSPC, "No space left on device")

    old, count = trained(tf, "known_layers"), iter(range(99))
    old.save("model", save_format="tf")
    Path("model/notes.txt").write_text("mine")
    before = sorted(Path("model").rglob("*"))
    monkeypatch.setattr(files, "_sync", sync)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.keras.Sequential([dense(tf, 5, input_shape=[7])]).save("model", save_format="tf")
    assert sorted(Path("model").rglob("*")) == before
    np.testing.assert_array_equal(load_model("model").predict(X), old.predict(X))


def test_other_directories_are_explained():
    os.mkdir("empty")
    with pytest.raises(OSError, match="SavedModel file does not exist at: empty"):
        load_model("empty")
    x = tf.placeholder(tf.float32)
    tf.saved_model.simple_save(tf.Session(), "plain", {"x": x}, {"y": -x})
    with pytest.raises(ValueError, match=r"plain is a SavedModel, but.*tf\.saved_model\.load"):
        load_model("plain")
    with pytest.raises(OSError, match="plain/variables/variables"):
        trained(tf, "known_layers").load_weights("plain")
    Path("plain/saved_model.pb").write_bytes(Path("plain/saved_model.pb").read_bytes()[:99])
    with pytest.raises(OSError, match=r"(?s)plain/saved_model\.pb.*cut short"):
        load_model("plain")


@pytest.mark.tensorflow
@pytest.mark.parametrize("mode", MODES)
def test_tensorflow_serves_what_jflow_writes(mode, tmp_path):
    with MODES[mode]():
        for name in MODELS:
            (model := trained(tf, name)).save(name, save_format="tf")
        tf.keras.experimental.export_saved_model(model, "export")
    subprocess.run([os.environ["TF1"], keras_saved_models.__file__, "read", tmp_path], check=True)
