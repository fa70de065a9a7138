"""Sixteen threads share one session."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jflow as tf


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


class Jobs:
    """What threads do to a model whose variables all count its steps."""

    def __init__(self, session, folder):
        self.session, self.folder, self.numbers = session, folder, itertools.count()
        dense, table = tf.Variable(tf.zeros([300]), name="dense"), tf.Variable(tf.zeros([2000]))
        self.step = tf.group(dense.assign_add(tf.ones([300])), tf.scatter_add(table, [0], [1.0]))
        self.counts, self.saver = [dense[0], table[0]], tf.train.Saver(max_to_keep=2)
        session.run(tf.global_variables_initializer())

    def train(self):
        for _ in range(20):
            self.session.run(self.step)

    def save(self):
        self.saver.save(self.session, self.folder / "model", next(self.numbers))

    def extend(self):
        with self.session.graph.as_default():
            number = next(self.numbers)
            variable = tf.Variable(number)
            chosen = tf.cond(variable < 0, lambda: -1, lambda: variable + 1)
            self.session.run(variable.initializer)
            assert self.session.run(chosen) == number + 1

    def all(self):
        return [self.train] * 8 + [self.save] * 4 + [self.extend] * 4

    def check_checkpoints(self):
        listed = tf.train.get_checkpoint_state(self.folder).all_model_checkpoint_paths
        assert sorted(f"{path}.index" for path in listed) == sorted(
            map(str, self.folder.glob("*.index"))
        )
        for path in listed:
            assert np.unique(tf.train.load_variable(path, "dense")).size == 1
            with tf.Graph().as_default():
                assert tf.train.import_meta_graph(f"{path}.meta")


def test_no_update_and_no_checkpoint_is_lost(session, tmp_path, trials):
    jobs, rounds = Jobs(session, tmp_path), trials(1, 20)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda job: [job() for _ in range(rounds)], jobs.all()))
    assert session.run(jobs.counts) == [160 * rounds] * 2
    jobs.check_checkpoints()


def test_closing_ends_every_thread(tier, tmp_path, trials):
    for trial in range(trials(1, 20)):
        with tf.Graph().as_default():
            close_while_busy(Jobs(tf.Session(), tmp_path / str(trial)))


def close_while_busy(jobs):
    saved = threading.Event()

    def repeat(job):
        try:
            while True:
                job()
                if job == jobs.save:
                    saved.set()
        except (tf.errors.CancelledError, RuntimeError) as error:
            assert "closed" in str(error)
        finally:
            saved.set()

    with ThreadPoolExecutor(16) as pool:
        running = pool.map(repeat, jobs.all())
        saved.wait()
        jobs.session.close()
        list(running)
    jobs.check_checkpoints()
