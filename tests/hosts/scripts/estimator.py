"""An Estimator that takes its part from TF_CONFIG."""

import json
import sys

import tensorflow as tf


def model_fn(features, mode):
    weight = tf.get_variable("weight", [], initializer=tf.zeros_initializer())
    loss = tf.square(weight - features)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    print(json.dumps({"device": weight.device}))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)


def input_fn():
    return tf.data.Dataset.from_tensors(3.0).repeat()


estimator = tf.estimator.Estimator(model_fn, sys.argv[1])
evaluation = tf.estimator.EvalSpec(input_fn, 1, start_delay_secs=0, throttle_secs=0)
tf.estimator.train_and_evaluate(estimator, tf.estimator.TrainSpec(input_fn, 60), evaluation)
