"""Graphs as files: GraphDef, meta graphs and SavedModel."""

NAMES = {
    "serialization.graph_io": {
        "tf.train tf.io tf.python.framework.graph_io tf.python.training.training_util": """
            write_graph
        """,
    },
    "train.meta_graph": {"tf.train tf.python.training.saver": "export_meta_graph"},
}
