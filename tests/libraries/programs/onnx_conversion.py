"""tf2onnx: ONNX's reference evaluator gives the session's answers for converted networks."""

import numpy as np
import tensorflow as tf
import tf2onnx
from onnx.reference import ReferenceEvaluator


def convolutional(x):
    h = tf.layers.batch_normalization(tf.layers.conv2d(x[..., None], 2, 3, activation=tf.nn.relu))
    return tf.nn.softmax(tf.layers.dense(tf.layers.flatten(tf.layers.max_pooling2d(h, 2, 2)), 3))


def recurrent(x):
    return tf.nn.static_rnn(tf.nn.rnn_cell.LSTMCell(3), tf.unstack(x, axis=1), dtype=tf.float32)[0][
        -1
    ]


data = np.random.RandomState(0).rand(2, 8, 8).astype("float32")
for network in convolutional, recurrent:
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 8, 8], "x")
        y = tf.identity(network(x), "y")
        session.run(tf.global_variables_initializer())
        wanted = session.run(y, {x: data})
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    model, _ = tf2onnx.convert.from_graph_def(frozen, None, ["x:0"], ["y:0"], opset=15)
    found = ReferenceEvaluator(model).run(None, {"x:0": data})[0]
    assert np.allclose(found, wanted, atol=1e-5), network
