"""A sampled loss exists to be cheap, so its step must compile whole and touch only some rows."""

import pytest

import jflow as tf
from jflow.graph.registry import OPS


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("loss", [tf.nn.nce_loss, tf.nn.sampled_softmax_loss])
def test_no_host_op_and_no_dense_gradient(loss, use_resource):
    shapes = [100, 4], [100, 4], [100]
    tables = [tf.Variable(tf.zeros(shape), use_resource=use_resource) for shape in shapes]
    words, labels = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [None, 1])
    inputs = tf.nn.embedding_lookup(tables[0], words)
    losses = loss(*tables[1:], labels, inputs, 8, 100, remove_accidental_hits=True)
    assert all(isinstance(x, tf.IndexedSlices) for x in tf.gradients(losses, tables))
    types = {op.type for op in tf.get_default_graph().get_operations()}
    assert not {name for name in types if OPS[name].host} - {
        "Placeholder",
        "VarHandleOp",
        "VariableV2",
    }
