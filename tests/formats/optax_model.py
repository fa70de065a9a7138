"""A model that OptaxOptimizer trains, stored in every form. jflow 0.1.0 wrote golden/optax_1."""

import sys

import numpy as np
import optax

import jflow as tf

FEED = {"ids:0": [0, 2, 2]}


def write(folder):
    """Train for a step and store the model. Give the loss then, and after one more step."""
    with tf.Graph().as_default(), tf.Session() as session:
        ids = tf.placeholder(tf.int32, [None], "ids")
        table = tf.Variable(np.arange(6, dtype=np.float32).reshape(3, 2), name="table")
        scale = tf.Variable([1.0, -2.0], name="scale", use_resource=True)
        loss = tf.reduce_mean(tf.square(tf.gather(table, ids) * scale), name="loss")
        optimizer = tf.train.OptaxOptimizer(optax.adam(0.1))
        train = optimizer.minimize(loss, tf.train.create_global_step())
        session.run(tf.global_variables_initializer())
        session.run(train, FEED)
        tf.train.Saver().save(session, f"{folder}/model", write_state=False)
        tf.saved_model.simple_save(session, f"{folder}/export", {"ids": ids}, {"loss": loss})
        return losses_around_a_step(session)


def losses_around_a_step(session):
    before = session.run("loss:0", FEED)
    session.run(tf.get_collection("train_op"), FEED)
    return [float(before), float(session.run("loss:0", FEED))]


def resume(folder):
    with tf.Graph().as_default(), tf.Session() as session:
        saver = tf.train.import_meta_graph(f"{folder}/model.meta")
        session.run(tf.global_variables_initializer())
        saver.restore(session, f"{folder}/model")
        return losses_around_a_step(session)


if __name__ == "__main__":
    print({"write": write, "resume": resume}[sys.argv[1]](sys.argv[2]))
