"""SIGKILL at any moment of saving leaves the last checkpoint, from which a new process goes on."""

import os
import random
import signal
import subprocess
import sys

import numpy as np
import pytest

import jflow as tf

# Dies within its third save or so: the delay is a share of the time that the second one took.
TRAINER = """
import os, signal, sys, threading, time
import jflow as tf

folder, numbered, share = sys.argv[1], sys.argv[2] == "True", float(sys.argv[3])
step = tf.train.create_global_step()
w = tf.Variable(tf.zeros([10**6]), name="w")
train = tf.group(step.assign_add(1), w.assign_add(tf.ones([10**6])))
saver, session = tf.train.Saver(max_to_keep=1), tf.Session()
session.run(tf.global_variables_initializer())
if latest := tf.train.latest_checkpoint(folder):
    saver.restore(session, latest)
    saver.recover_last_checkpoints([latest])

def save():
    start = time.monotonic()
    session.run(train)
    saver.save(session, folder + "/model", step if numbered else None)
    print(session.run(step), flush=True)
    return time.monotonic() - start

save()
threading.Timer(save() * share, os.kill, [os.getpid(), signal.SIGKILL]).start()
while True:
    save()
"""


@pytest.mark.parametrize("format_name", ["jflow", "tensorflow"])
def test_a_killed_trainer_leaves_its_last_checkpoint(tmp_path, format_name, trials):
    environment = dict(os.environ, JFLOW_CHECKPOINT_FORMAT=format_name, JFLOW_TIER="interpret")
    moments, step = random.Random(0), 0
    for trial in range(trials(1, 30)):
        numbered = trial % 4 > 1
        command = [sys.executable, "-c", TRAINER, tmp_path, str(numbered), str(moments.random())]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == -signal.SIGKILL, done.stderr
        first, *_, last = map(int, done.stdout.split())
        assert first == step + 1
        step = tf.train.load_variable(tmp_path, "global_step")
        assert step in (last, last + 1)
        assert np.unique(tf.train.load_variable(tmp_path, "w")).tolist() == [step]
        with tf.Graph().as_default():
            assert tf.train.import_meta_graph(tf.train.latest_checkpoint(tmp_path) + ".meta")
