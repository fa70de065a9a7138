import subprocess
import sys
import types

import numpy as np
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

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


def test_tensorboard_serves_an_embedding_that_was_saved_after_the_call(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], check=True)
    runs = types.SimpleNamespace(list_runs=lambda *_, **__: [types.SimpleNamespace(run_name=".")])
    plugin = ProjectorPlugin(TBContext(logdir=str(tmp_path), data_provider=runs))
    reply = Client(plugin.get_plugin_apps()["/tensor"]).get("/tensor?run=.&name=words:0")
    served = np.frombuffer(reply.data, np.float32)
    np.testing.assert_array_equal(served, np.float32([0.1, 2, 3, 4, 5, -6e-7]))
