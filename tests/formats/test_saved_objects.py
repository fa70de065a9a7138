"""`tf.saved_model.save` and `load_v2`, between TensorFlow and jflow."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import saved_objects_io
from observations import ATOL, RTOL, difference, load_expected
from saved_objects import MODELS, save_module

import jflow as tf
from jflow.eager.graph import eager_mode
from jflow.formats import protos

HERE = Path(__file__).parent
EXPECTED = load_expected("saved_objects")


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("folder", ["graphs/objects", "golden/objects_1"])
def test_jflow_uses_what_tensorflow_and_an_earlier_jflow_saved(folder, name):
    found = saved_objects_io.observe(tf, str(HERE / folder), name)
    assert difference(found, EXPECTED[name], RTOL, ATOL) is None


@pytest.mark.tensorflow
def test_tensorflow_uses_what_jflow_saves(tmp_path):
    saved_objects_io.save(tf, str(tmp_path))
    command = [os.environ["TF1"], saved_objects_io.__file__, "use", tmp_path]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert difference(found, {name: EXPECTED[name] for name in found}, RTOL, ATOL) is None


def test_a_failed_save_leaves_the_old_model(tmp_path):
    with eager_mode():
        save_module(tf, tmp_path)
        before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        root = tf.train.Checkpoint(v=tf.Variable(1.0))
        table = tf.contrib.lookup.MutableHashTable(tf.string, tf.int32, 0)
        root.look_up = tf.function(table.lookup, [tf.TensorSpec([], tf.string)])
        with pytest.raises(NotImplementedError, match="lookup, which uses a mutable table"):
            tf.saved_model.save(root, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_damaged_object_graph_is_reported(tmp_path):
    folder = shutil.copytree(HERE / "graphs/objects/module", tmp_path / "model")
    model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    model.meta_graphs[0].object_graph_def.nodes[0].children[0].node_id = 999
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    with eager_mode(), pytest.raises(tf.errors.DataLossError, match="an object that it lacks"):
        tf.saved_model.load_v2(folder)


def test_saving_needs_eager_execution(tmp_path):
    with pytest.raises(NotImplementedError, match="simple_save"):
        tf.saved_model.save(tf.Module(), tmp_path)
