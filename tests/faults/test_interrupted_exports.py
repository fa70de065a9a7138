"""A save over a SavedModel that stops at any file operation leaves one whole model."""

import contextlib
import errno
import itertools
import os
import shutil
import uuid

import pytest
from fsspec.implementations.memory import MemoryFileSystem

import jflow as tf
from jflow.eager.graph import eager_mode
from jflow.formats.checkpoints import files

LOCAL = [(os, name) for name in ("mkdir", "replace", "link", "remove", "unlink", "rmdir")]
REMOTE = [(MemoryFileSystem, n) for n in ("mkdir", "put_file", "cp_file", "rm_file", "rmdir")]
USERS_FILES = ["notes.txt", "assets.extra/warmup", "assets/words", "variables/mine.index"]
LAYOUT = {"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"}


class Scaled(tf.Module):
    """Its number is in its graph and in its weights, so that a mixture gives neither answer."""

    def __init__(self, number):
        self.w = tf.Variable(float(number))
        self.f = tf.function(lambda: self.w * 10 + number, input_signature=[])


def keras_model(number):
    """The same, in a form whose weights fit only its own graph."""
    layer = tf.keras.layers.Dense(number, kernel_initializer="ones", input_shape=[1])
    return tf.keras.Sequential([layer])


def keras_number(path):
    loaders = tf.keras.models.load_model, tf.keras.experimental.load_from_saved_model
    (number,) = {load(path).get_weights()[0].sum() for load in loaders}
    return number


KINDS = {
    "object": (Scaled, tf.saved_model.save, lambda p: float(tf.saved_model.load_v2(p).f()) / 11),
    "keras": (keras_model, lambda model, path: model.save(path, save_format="tf"), keras_number),
}


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    monkeypatch.setattr(files, "_sync", lambda descriptor: None)
    monkeypatch.chdir(tmp_path)
    with eager_mode():
        yield
    MemoryFileSystem.store.clear()
    MemoryFileSystem.pseudo_dirs[:] = [""]


class Killed(BaseException):
    pass


@contextlib.contextmanager
def failing(operations, number, is_fatal):
    """Fail the operation of this number. After a kill, no later one happens either."""
    count, reached = itertools.count(), []

    def guarded(operation):
        def call(*args, **kwargs):
            if next(count) == number or (reached and is_fatal):
                reached.append(operation)
                raise Killed if is_fatal else OSError(errno.EIO, "Input/output error")
            return operation(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed, tf.errors.UnknownError):
        for owner, name in operations:
            patch.setattr(owner, name, guarded(getattr(owner, name)))
        yield reached


def listing(folder):
    found = (f"{top}/{name}" for top, _, names in tf.io.gfile.walk(folder) for name in names)
    return {path[len(folder) + 1 :] for path in found}


@pytest.mark.parametrize(
    ("kind", "place", "is_fatal", "stride"),
    [
        ("object", "local", True, 1),
        ("object", "local", False, 4),
        ("object", "remote", True, 4),
        ("object", "remote", False, 9),
        ("keras", "local", True, 6),
        ("keras", "remote", True, 16),
    ],
)
def test_each_file_operation_may_be_the_last(kind, place, is_fatal, stride, trials):
    make, save, load = KINDS[kind]
    folder = "model" if place == "local" else f"memory://{uuid.uuid4().hex}/model"
    old, new, found = make(1), make(2), []
    save(old, folder)
    layout = listing(folder) | {*USERS_FILES}
    for name in USERS_FILES:
        tf.io.gfile.makedirs(os.path.dirname(f"{folder}/{name}"))
        with tf.io.gfile.GFile(f"{folder}/{name}", "w") as file:
            file.write("mine")
    for number in itertools.count(0, trials(stride, 1)):
        with failing(LOCAL if place == "local" else REMOTE, number, is_fatal) as reached:
            save(new, folder)
        found.append(load(folder))
        if tf.io.gfile.exists(f"{folder}/saved_model.pb"):  # All that TensorFlow would see.
            weights = tf.train.NewCheckpointReader(f"{folder}/variables/variables")
            key = next(k for k in weights.get_variable_to_shape_map() if "w/" in k or "kernel" in k)
            assert weights.get_tensor(key).sum() == found[-1]
        if not reached:
            break
        save(old, folder)
        assert listing(folder) == layout
    assert listing(folder) == layout > LAYOUT
    assert sorted(set(found)) == [1, 2]


def test_a_save_after_an_interrupted_one_may_be_interrupted_too(trials):
    _, save, load = KINDS["object"]
    second, third = Scaled(2), Scaled(3)
    save(Scaled(1), "first")
    with failing([(files, "link_or_copy")], 0, True):
        save(second, "first")
    assert not os.path.exists("first/saved_model.pb")
    for number in itertools.count(0, trials(3, 1)):
        shutil.copytree("first", folder := str(number))
        with failing(LOCAL, number, True) as reached:
            save(third, folder)
        assert load(folder) in (2, 3)
        if not reached:
            break
    assert (load(folder), listing(folder)) == (3, LAYOUT)


@pytest.mark.parametrize("path", [".", "../link"])
def test_the_folder_itself_stays(path, monkeypatch):
    _, save, load = KINDS["object"]
    os.mkdir("model")
    os.symlink("model", "link")
    monkeypatch.chdir("model")
    monkeypatch.setattr(os, "link", lambda *_: os.stat("a mount without links"))
    save(Scaled(1), path)
    save(Scaled(2), path)
    assert (load("."), listing("."), os.path.islink("../link")) == (2, LAYOUT, True)


def test_no_graph_or_description_outlives_its_weights():
    tf.keras.experimental.export_saved_model(keras_model(1), "model", as_text=True)
    tf.saved_model.save(Scaled(2), "model")
    assert listing("model") == LAYOUT
    assert KINDS["object"][2]("model") == 2
