"""HDF5 files and descriptions that TensorFlow wrote or reads, and files that are unfit."""

import contextlib
import errno
import io
import json
import os
import resource
import subprocess
from pathlib import Path

import h5py
import keras_samples
import numpy as np
import pytest
from keras_cases import X, shaped

import jflow as tf
from jflow.formats.checkpoints import files

FOLDER = Path(__file__).with_name("keras")
WRITTEN = sorted(path.stem for path in FOLDER.glob("*.h5"))
models = tf.keras.models


@pytest.fixture(autouse=True)
def interpreted(monkeypatch, tmp_path):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    monkeypatch.chdir(tmp_path)


def assert_as_recorded(seen, path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert seen.keys() == expected.keys()
    assert seen["layers"] == expected["layers"]
    for key in seen.keys() - {"layers"}:
        for ours, theirs in zip(seen[key], expected[key], strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5)


def saved_again(name, path):
    models.load_model(FOLDER / f"{name}.h5", keras_samples.custom_objects(tf)).save(path)
    return path


@pytest.mark.parametrize("name", WRITTEN)
def test_a_file_predicts_and_trains_as_in_tensorflow_even_when_saved_again(name):
    assert_as_recorded(
        keras_samples.observe_file(tf, saved_again(name, "again.h5")), FOLDER / f"{name}.h5"
    )


@pytest.mark.tensorflow
def test_tensorflow_reads_what_jflow_writes(tmp_path):
    names = [name for name in keras_samples.MODELS if name != "lambdas"]
    for name in names:
        tf.keras.backend.clear_session()
        keras_samples.trained(tf, name).save(tmp_path / f"{name}.h5")
    saved_again("lambdas", tmp_path / "lambdas.h5")
    # Last, since loading a Lambda puts its module's globals among those of TensorFlow's layers.
    command = [os.environ["TF1"], keras_samples.__file__, "read", tmp_path, *names, "lambdas"]
    subprocess.run(command, check=True)
    for path in tmp_path.glob("*.h5"):
        assert_as_recorded(keras_samples.observe_file(tf, path), path)


@pytest.mark.parametrize("name", ["lambdas", "branches"])
def test_yaml_gives_the_model_that_tensorflow_described(name):
    custom = keras_samples.custom_objects(tf)
    model = models.model_from_yaml((FOLDER / f"{name}.yaml").read_text(), custom)
    model = models.model_from_yaml(model.to_yaml(), custom)
    model.load_weights(FOLDER / f"{name}.h5")
    expected = json.loads((FOLDER / f"{name}.json").read_text())["predictions"]
    seen = keras_samples.observe(tf, model)["predictions"]
    np.testing.assert_allclose(np.concatenate(seen), np.concatenate(expected), 1e-4)


def test_yaml_calls_nothing():
    with pytest.raises(ValueError, match=r"Line 2 .*!!python/object/apply:os\.mkdir"):
        models.model_from_yaml("class_name: Model\nconfig: !!python/object/apply:os.mkdir [made]")
    assert not os.listdir()


def test_a_configuration_is_not_a_description():
    with pytest.raises(ValueError, match=r"has \['name', 'layers'\].*from_config"):
        models.model_from_config(shaped(tf).get_config())


def hdf5(**attributes):
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file.attrs.update(attributes)
        file["images"] = [1, 2]
    return stream.getvalue()


UNFIT = {
    "truncated": ((FOLDER / "stack.h5").read_bytes()[:20000], OSError, "cut short"),
    "empty": (b"", OSError, "is empty"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", OSError, "git lfs pull"),
    "page": (b"\n<!DOCTYPE html>", OSError, "web page"),
    "zip": (b"PK\3\4", OSError, "zip archive"),
    "pickle": (b"\x80\x04K\x01.", OSError, "not an HDF5 file"),
    "data": (hdf5(), ValueError, r"not one of Keras's. It holds \['images'\]"),
}


@pytest.mark.parametrize("content, kind, reason", UNFIT.values(), ids=UNFIT)
def test_an_unfit_file_is_named_and_changes_no_weight(content, kind, reason):
    Path("model.h5").write_bytes(content)
    model = shaped(tf)
    before = model.predict(X)
    for load in (models.load_model, model.load_weights):
        with pytest.raises(kind, match=rf"model\.h5.*{reason}"):
            load("model.h5")
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    "version, config, reason",
    [
        ("1.2.2", "{}", "Keras 1.2.2 wrote it"),
        ("2.2.4", '{"class_name": "Seq', "configuration is damaged"),
        ("2.13.1", '{"class_name": "Functional", "config": {}}', "TensorFlow 2.*'Functional'"),
    ],
)
def test_an_unfit_configuration_is_explained(version, config, reason):
    Path("model.h5").write_bytes(hdf5(keras_version=version, model_config=config))
    with pytest.raises(ValueError, match=rf"model\.h5.*{reason}"):
        models.load_model("model.h5")


@pytest.mark.parametrize("name", ["weights.h5", "weights"])
def test_a_late_weight_of_another_shape_keeps_the_earlier_ones_as_they_were(name):
    shaped(tf).save_weights(name)
    model = tf.keras.Sequential([*shaped(tf, 2).layers[:2], tf.keras.layers.Dense(7)])
    before = model.predict(X)
    with pytest.raises(ValueError, match=r"\(2, 7\)|\(7,\)") as raised:
        model.load_weights(name)
    assert name in str(raised.value)
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("method", ["save", "save_weights"])
def test_a_failed_save_leaves_the_old_file(method, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("model.h5").write_bytes(b"old")
    monkeypatch.setattr(files, "_sync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.h5"):
        getattr(shaped(tf), method)("model.h5")
    assert (os.listdir(), Path("model.h5").read_bytes()) == (["model.h5"], b"old")


@pytest.mark.parametrize("room", [100, 9000, 200_000])
def test_a_write_that_fails_part_way_leaves_the_old_file(room):
    Path("model.h5").write_bytes(b"old")
    model = tf.keras.Sequential([tf.keras.layers.Dense(300, input_shape=[300])])
    model.save("whole.h5")
    os.remove("whole.h5")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"too large.*model\.h5"), contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        model.save("model.h5")
    assert (os.listdir(), Path("model.h5").read_bytes()) == (["model.h5"], b"old")


def test_a_private_file_stays_private():
    Path("model.h5").touch(0o600)
    shaped(tf).save("model.h5")
    assert os.stat("model.h5").st_mode & 0o777 == 0o600


def test_a_model_that_cannot_be_described_leaves_the_old_file():
    Path("model.h5").write_bytes(b"old")
    layer = tf.keras.layers.Lambda(lambda x, other: x, arguments={"other": object()}, input_dim=1)
    with pytest.raises(TypeError, match="no form in JSON"):
        tf.keras.Sequential([layer]).save("model.h5")
    assert Path("model.h5").read_bytes() == b"old"


def test_a_layer_whose_arguments_would_be_lost_is_refused():
    class Scaled(tf.keras.layers.Layer):
        def __init__(self, factor=1, **kwargs):
            super().__init__(**kwargs)
            self.factor = factor

    with pytest.raises(NotImplementedError, match=r"Scaled.*factor.*get_config"):
        tf.keras.Sequential([Scaled(3, input_shape=[1])]).save("model.h5")


def test_without_overwrite_the_user_is_asked(monkeypatch):
    Path("model.h5").write_bytes(b"old")
    answers = iter(["what?", "n", "y"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(answers))
    model = shaped(tf)
    model.save("model.h5", overwrite=False)
    assert Path("model.h5").read_bytes() == b"old"
    model.save("model.h5", overwrite=False)
    assert h5py.is_hdf5("model.h5")


def test_streams_groups_and_remote_paths():
    model, stream = shaped(tf), io.BytesIO()
    with h5py.File("many.h5", "w") as file:
        for place in (stream, file.create_group("best"), "memory://keras/model.h5"):
            model.save(place)
            np.testing.assert_array_equal(models.load_model(place).predict(X), model.predict(X))


def test_names_that_outgrow_one_attribute():
    def long(seed):
        start = tf.keras.initializers.RandomNormal(seed=seed)
        names = ["e" * 18000 + str(at) for at in range(4)]
        layers = [tf.keras.layers.Dense(3, None, True, start, name=f"a/{n}") for n in names]
        return tf.keras.Sequential([tf.keras.Input([3]), *layers])

    first, second = long(1), long(2)
    first.save_weights("weights.h5")
    second.load_weights("weights.h5", by_name=True)
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


def test_repeated_saves_and_loads_add_no_ops():
    model = shaped(tf)
    for step in range(3):
        before = tf.get_default_graph().version
        for name in (f"weights-{step}", f"{step}.h5"):
            model.save_weights(name)
            model.load_weights(name)
    assert tf.get_default_graph().version == before
