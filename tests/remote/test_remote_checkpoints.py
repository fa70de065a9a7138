"""Checkpoints at an address, where nothing can be renamed and any request may fail."""

import itertools

import pytest

import jflow as tf
from jflow.platform.remote import operations

gfile = tf.io.gfile


class Model:
    def __init__(self, **options):
        self.w = tf.Variable([0.0, 0.0], name="w")
        self.saver, self.session = tf.train.Saver(**options), tf.Session()

    def save(self, value, prefix, step=None):
        self.w.load([value, value], self.session)
        return self.saver.save(self.session, prefix, step)

    def restored(self, prefix):
        self.saver.restore(self.session, prefix)
        return self.session.run(self.w).tolist()


def names(prefix):
    return [prefix + ending for ending in (".data-00000-of-00001", ".index", ".meta")]


@pytest.mark.parametrize("slash", ["/", "//"])
def test_a_directory_keeps_its_latest_checkpoints(root, slash):
    model = Model(max_to_keep=2)
    for step in (1, 2, 3):
        path = model.save(step, f"{root}/deep/er{slash}model", step)
    folder = f"{root}/deep/er"
    assert gfile.listdir(folder) == ["checkpoint", *names("model-2"), *names("model-3")]
    assert gfile.GFile(f"{folder}/checkpoint").read() == (
        'model_checkpoint_path: "model-3"\n'
        'all_model_checkpoint_paths: "model-2"\n'
        'all_model_checkpoint_paths: "model-3"\n'
    )
    assert tf.train.latest_checkpoint(folder) == f"{folder}/model-3"
    assert model.restored(f"{folder}/model-2") == [2, 2]
    assert tf.train.load_variable(folder, "w").tolist() == [3, 3]
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(path + ".meta").restore(session, path)
        assert session.run("w:0").tolist() == [3, 3]


def test_a_later_run_removes_its_own_old_checkpoints_and_no_others(root):
    model = Model()
    own, other = model.save(1, f"{root}/a/model", 1), model.save(1, f"{root}/ab/model", 1)
    for old, step in ((own, 2), (other, 3)):
        saver = tf.train.Saver(max_to_keep=1)
        saver.recover_last_checkpoints([old])
        saver.save(model.session, f"{root}/a/model", step)
    assert [tf.train.checkpoint_exists(prefix) for prefix in (own, other)] == [False, True]


def test_the_first_format(root):
    model = Model(write_version=tf.train.SaverDef.V1, max_to_keep=1)
    for step in (1, 2):
        model.save(step, f"{root}/model", step)
    assert gfile.listdir(root) == ["checkpoint", "model-2", "model-2.meta"]
    assert model.restored(tf.train.latest_checkpoint(root)) == [2, 2]


def test_a_checkpoint_of_objects(root):
    w = tf.Variable(0.0, use_resource=True)
    checkpoint = tf.train.Checkpoint(w=w)
    manager = tf.train.CheckpointManager(checkpoint, root, max_to_keep=1)
    with tf.Session() as session:
        for value in (1.0, 2.0):
            w.load(value)
            manager.save()
        w.load(0.0)
        checkpoint.restore(tf.train.latest_checkpoint(root)).run_restore_ops()
        assert session.run(w) == 2
    assert gfile.listdir(root) == ["checkpoint", *names("ckpt-2")[:2]]


@pytest.mark.parametrize("step", [None, 2], ids=["the same prefix", "a new prefix"])
@pytest.mark.parametrize("takes_effect", [False, True], ids=["refused", "answer lost"])
def test_whichever_write_fails_the_latest_checkpoint_is_whole(
    root, monkeypatch, step, takes_effect
):
    model, left = Model(max_to_keep=1), [-1]

    def failing(write):
        def run(source, path):
            if ".tmp-" not in source:  # Or this is part of an upload.
                left[0] -= 1
            if left[0] or takes_effect:
                write(source, path)
            if not left[0]:
                left[0] = -1
                raise OSError(5, "Connection reset", path)

        return run

    for name in ("upload", "copy"):
        monkeypatch.setattr(operations, name, failing(getattr(operations, name)))
    for writes in itertools.count(1):
        folder, left[0] = f"{root}/{writes}", -1
        model.save(1, f"{folder}/model")
        left[0] = writes
        try:
            model.save(2, f"{folder}/model", step)
            break
        except tf.errors.UnknownError as error:
            assert f"{folder}/" in error.message
        latest = model.restored(tf.train.latest_checkpoint(folder))
        assert latest in ([1, 1], [2, 2]) and (writes > 1 or latest == [1, 1])
        model.save(3, f"{folder}/model", step)
        assert gfile.listdir(folder) == ["checkpoint", *names("model-2" if step else "model")]
    assert writes - 1 == (4 if step else 6)


def test_a_directory_that_cannot_be_read_is_not_taken_for_an_empty_one(memory, monkeypatch):
    def fail(*args, **kwargs):
        raise TimeoutError("No answer")

    Model().save(1, f"{memory}/model")
    for request in ("cat_file", "info"):
        monkeypatch.setattr(f"fsspec.implementations.memory.MemoryFileSystem.{request}", fail)
        with pytest.raises(tf.errors.UnknownError, match=f"{memory}/checkpoint.*No answer"):
            tf.train.latest_checkpoint(memory)


def test_a_checkpoint_with_an_orbax_directory_is_refused_with_advice(memory):
    gfile.GFile(f"{memory}/model.index", "w").write("jflow checkpoint 00000000\n{}")
    with pytest.raises(tf.errors.UnimplementedError, match="Copy it to a disk"):
        tf.train.list_variables(f"{memory}/model")
