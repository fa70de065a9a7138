"""Train in three ways under the workers of TF_CONFIG, or without it on two local replicas."""

import json
import os
import sys

import numpy as np
import tensorflow as tf

if "TF_CONFIG" in os.environ:
    strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
else:
    strategy = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])
X, Y = np.float32(np.random.RandomState(0).randn(2, 24, 4))


def examples():
    return tf.data.Dataset.from_tensor_slices((X, Y))


def dense():
    return tf.keras.layers.Dense(4, kernel_initializer="ones")


def model_fn(features, labels, mode):
    loss = tf.losses.mean_squared_error(labels, dense()(features))
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)


def own_shard(input_context):
    shard = examples().shard(input_context.num_input_pipelines, input_context.input_pipeline_id)
    return shard.repeat().batch(4)


config = tf.estimator.RunConfig(sys.argv[1], train_distribute=strategy)
estimator = tf.estimator.Estimator(model_fn, config=config)
tf.estimator.train_and_evaluate(
    estimator,
    tf.estimator.TrainSpec(own_shard, 4),
    tf.estimator.EvalSpec(lambda: examples().batch(8)),
)
results = {"estimator": estimator.get_variable_value("dense/kernel").tolist()}

with strategy.scope():
    model = tf.keras.Sequential([tf.keras.Input([4]), dense()])
    model.compile("sgd", "mse")
results["keras"] = model.fit(examples().batch(8), epochs=2, verbose=0).history["loss"]

with strategy.scope():
    batches = strategy.make_dataset_iterator(examples().batch(10))
    steps = strategy.experimental_run(lambda xy: model_fn(*xy, "train")[2:4], batches)
    session = tf.keras.backend.get_session()
    session.run([batches.initialize(), tf.global_variables_initializer()])
    fetches = strategy.reduce("MEAN", steps[0]), strategy.group(steps[1])
    results["loop"] = [float(session.run(fetches)[0]) for _ in range(3)]
print(json.dumps(results | {"replicas": strategy.num_replicas_in_sync}, default=float))
