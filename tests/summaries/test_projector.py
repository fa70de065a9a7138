import subprocess
import sys
import types

import numpy as np
from jflow.contrib.tensorboard.plugins import projector
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

import jflow as tf

PROGRAM = """
import sys
import jflow as tf
from jflow.contrib.tensorboard.plugins import projector

words = tf.Variable([[0.1, 2], [3, 4], [5, -6e-7]], name="words")
config = projector.ProjectorConfig()
config.embeddings.add().tensor_name = words.name
projector.visualize_embeddings(tf.summary.FileWriter(sys.argv[1]), config)
with tf.Session() as session:
    session.run(words.initializer)
    tf.train.Saver().save(session, sys.argv[1] + "/model.ckpt")
"""


def served(logdir, route, name):
    runs = types.SimpleNamespace(list_runs=lambda *_, **__: [types.SimpleNamespace(run_name=".")])
    plugin = ProjectorPlugin(TBContext(logdir=str(logdir), data_provider=runs))
    return Client(plugin.get_plugin_apps()[route]).get(f"{route}?run=.&name={name}").data


def test_tensorboard_serves_an_embedding_that_was_saved_after_the_call(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], check=True)
    values = np.frombuffer(served(tmp_path, "/tensor", "words:0"), np.float32)
    np.testing.assert_array_equal(values, np.float32([0.1, 2, 3, 4, 5, -6e-7]))


def test_an_unnamed_entry_shows_each_matrix_with_files_from_outside_the_folder(tmp_path):
    (tmp_path / "words.tsv").write_text("cat\ndog\n")
    words = tf.Variable([[1.0], [2.0]], name="words")
    with tf.Session() as session:
        session.run(words.initializer)
        tf.train.Saver().save(session, str(tmp_path / "model"), write_meta_graph=False)
    config = projector.ProjectorConfig(embeddings=[{"metadata_path": str(tmp_path / "words.tsv")}])
    projector.visualize_embeddings(tmp_path / "train", config)
    assert served(tmp_path / "train", "/tensor", "words") == np.float32([1, 2]).tobytes()
    assert served(tmp_path / "train", "/metadata", "words") == b"cat\ndog\n"
