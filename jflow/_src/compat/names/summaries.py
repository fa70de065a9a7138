"""Record files, summaries, and the files that TensorBoard reads."""

NAMES = {
    "formats.records": {
        "tf.io tf.python_io tf.python.lib.io.python_io tf.python.lib.io.tf_record": """
            TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator
        """,
    },
}
