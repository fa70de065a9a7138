"""A meta graph is whole even if another thread adds to the graph while it is written."""

import jflow as tf
from jflow.serialization import export


def test_a_variable_that_is_built_meanwhile_is_left_out(monkeypatch):
    tf.Variable(1.0, name="early")
    write = export.write_nodes

    def write_and_build(*arguments, **options):
        write(*arguments, **options)
        tf.Variable(2.0, name="late")

    monkeypatch.setattr(export, "write_nodes", write_and_build)
    meta_graph = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(meta_graph)
        assert [variable.op.name for variable in tf.global_variables()] == ["early"]
