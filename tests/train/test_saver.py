"""What jflow's Saver promises beyond TensorFlow's: clear errors, and nothing lost."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import jflow as tf


@pytest.fixture
def saved(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.Variable([1.0, 2.0], name="a")
        tf.Variable([[3.0, 4.0]], name="layer/weights")
        session.run(tf.global_variables_initializer())
        return tf.train.Saver().save(session, tmp_path / "model", write_meta_graph=False)


INVALID = tf.errors.InvalidArgumentError
MISMATCHES = {
    "name": (
        "layer/weight",
        [[0.0, 0.0]],
        False,
        tf.errors.NotFoundError,
        "Similar.*layer/weights",
    ),
    "shape": ("layer/weights", [0.0], False, INVALID, r"\[1, 2\] in .*model, but \[1\]"),
    "size": ("layer/weights", [0.0], True, INVALID, r"\[1, 2\] in .*model, but \[1\]"),
    "dtype": ("layer/weights", [[0, 0]], False, INVALID, "float32 in .*model, but int32"),
}


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("name, value, reshape, error, text", MISMATCHES.values(), ids=MISMATCHES)
def test_a_failed_restore_changes_nothing(saved, use_resource, name, value, reshape, error, text):
    good = tf.Variable([0.0, 0.0], name="a", use_resource=use_resource)
    tf.Variable(value, name=name, use_resource=use_resource)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        with pytest.raises(error, match=text):
            tf.train.Saver(reshape=reshape).restore(session, saved)
        assert session.run(good).tolist() == [0, 0]


def test_a_saver_with_an_op_for_each_variable_also_changes_nothing(saved):
    good = tf.Variable([0.0, 0.0], name="a")
    tf.Variable(0.0, name="missing")
    saver = tf.train.Saver(builder=tf.python.training.saver.BaseSaverBuilder())
    with tf.Session() as session:
        session.run(good.initializer)
        with pytest.raises(tf.errors.NotFoundError, match="missing"):
            saver.restore(session, saved)
        assert session.run(good).tolist() == [0, 0]


def test_giving_a_file_for_the_prefix_says_so(saved):
    with pytest.raises(tf.errors.NotFoundError, match="Give the prefix"):
        tf.train.NewCheckpointReader(saved + ".index")


def test_a_save_survives_a_graph_that_cannot_be_written(tmp_path, caplog):
    w = tf.Variable(5.0, name="w")
    (tmp_path / "model.meta").mkdir()
    with tf.Session() as session:
        session.run(w.initializer)
        tf.train.Saver().save(session, tmp_path / "model")
    assert tf.train.load_variable(tmp_path, "w") == 5
    assert "model.meta" in caplog.text


def test_a_copied_directory_never_removes_the_originals_checkpoints(tmp_path, saved):
    copy = shutil.copytree(tmp_path, tmp_path / "copy")
    (copy / "notes.txt").write_text("not a checkpoint")
    listed = tf.train.get_checkpoint_state(copy).all_model_checkpoint_paths
    assert listed == [saved]
    w, saver = tf.Variable(1.0), tf.train.Saver(max_to_keep=1)
    saver.recover_last_checkpoints([*listed, str(copy / "notes.txt")])
    with tf.Session() as session:
        session.run(w.initializer)
        for step in range(3):
            saver.save(session, copy / "next", step, write_meta_graph=False)
    assert tf.train.load_variable(saved, "a").tolist() == [1, 2]
    assert (copy / "notes.txt").exists()


def test_two_spellings_of_a_path_are_one_checkpoint(tmp_path):
    w, saver = tf.Variable(1.0), tf.train.Saver(max_to_keep=1)
    with tf.Session() as session:
        session.run(w.initializer)
        for path in (f"{tmp_path}/model", f"{tmp_path}/./model"):
            saver.save(session, path, write_meta_graph=False)
    assert tf.train.checkpoint_exists(tmp_path / "model")


def test_copying_tensorflows_files_keeps_the_best_model(tmp_path):
    w, saver = tf.Variable(1.0, name="w"), tf.train.Saver(max_to_keep=1)
    with tf.Session() as session:
        session.run(w.initializer)
        prefix = saver.save(session, tmp_path / "model", 1)
        for suffix in (".index", ".meta", ".data-00000-of-00001"):
            shutil.copy(prefix + suffix, tmp_path / f"best{suffix}")
        w.load(2.0)
        saver.save(session, tmp_path / "model", 2)
        assert not list(tmp_path.glob("model-1*"))
        saver.restore(session, tmp_path / "best")
        assert session.run(w) == 1.0


def test_each_restore_reads_the_files_as_they_are_then(tmp_path):
    w, saver, prefix = tf.Variable([1.0], name="w"), tf.train.Saver(), tmp_path / "model"
    with tf.Session() as session:
        for value in (1.5, 2.5, 2.5):
            w.load([value])
            saver.save(session, prefix, write_meta_graph=False)
            w.load([0.0])
            saver.restore(session, prefix)
            assert session.run(w) == [value]
        data = tmp_path / "model.data-00000-of-00001"
        data.write_bytes(bytes(data.stat().st_size))
        with pytest.raises(tf.errors.DataLossError, match="checksum"):
            saver.restore(session, prefix)


def test_a_save_leaves_the_programs_event_loop_alone(tmp_path):
    w, saver, session = tf.Variable(1.0, name="w"), tf.train.Saver(), tf.Session()
    session.run(w.initializer)

    async def save():
        return saver.save(session, tmp_path / "inside")

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        asyncio.set_event_loop(loop)
        try:
            saver.save(session, tmp_path / "before")
            assert asyncio.get_event_loop() is loop
            assert tf.train.load_variable(loop.run_until_complete(save()), "w") == 1
        finally:
            asyncio.set_event_loop(None)


def test_a_folder_is_never_the_latest_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    w, saver, session = tf.Variable(1.0), tf.train.Saver(), tf.Session()
    session.run(w.initializer)
    saver.save(session, "run/")
    assert tf.train.latest_checkpoint("run") is None
    saver.save(session, f"{tmp_path}/run/")
    assert tf.train.latest_checkpoint("run") == f"{tmp_path}/run/"


def test_a_saver_can_be_made_to_write_bundles(tmp_path):
    w, saver = tf.Variable(1.0), tf.train.Saver()
    saver._checkpoint_format = "tensorflow"
    with tf.Session() as session:
        session.run(w.initializer)
        saver.save(session, tmp_path / "model", write_meta_graph=False, write_state=False)
    assert sorted(os.listdir(tmp_path)) == ["model.data-00000-of-00001", "model.index"]


def test_run_can_choose_tensorflows_format(tmp_path):
    (tmp_path / "train.py").write_text(
        "import tensorflow as tf\n"
        "w, session = tf.Variable(3, name='w'), tf.Session()\n"
        "session.run(w.initializer)\n"
        f"tf.train.Saver().save(session, {str(tmp_path / 'model')!r})\n"
    )
    options = ["--checkpoint-format", "tensorflow"]
    subprocess.check_call([sys.executable, "-m", "jflow", "run", *options, tmp_path / "train.py"])
    assert (tmp_path / "model.data-00000-of-00001").read_bytes() == np.int32(3).tobytes()
