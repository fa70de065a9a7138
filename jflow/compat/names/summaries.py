"""Record files, summaries, and the files that TensorBoard reads."""

_PROJECTOR = "tf.contrib.tensorboard.plugins.projector"
_OPS = "tf.python.ops.summary_ops_v2"
_V2 = "tf.compat.v2.summary"

NAMES = {
    "formats.records": {
        "tf.io tf.python_io tf.python.lib.io.python_io tf.python.lib.io.tf_record": """
            TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator
        """,
    },
    "formats.events": {
        "tf.train tf.python.summary.summary_iterator": "summary_iterator",
    },
    "formats.timeline": {"tf.python.client.timeline": "StepStatsAnalysis Timeline"},
    "ops.summaries.builders": {
        "tf.summary tf.python.summary.summary": """
            audio get_summary_description histogram image merge merge_all scalar tensor_summary text
        """,
        "tf tf.contrib.deprecated tf.python.ops.logging_ops": """
            audio_summary histogram_summary image_summary merge_all_summaries=merge_all
            merge_summary scalar_summary
        """,
    },
    "train.summary_writer": {
        "tf.summary tf.python.summary.summary": "FileWriter FileWriterCache",
        "tf.python.summary.writer.writer": "FileWriter",
        "tf.python.summary.writer.writer_cache": "FileWriterCache",
        "tf.train tf.python.training.summary_io": """
            SummaryWriter=FileWriter SummaryWriterCache=FileWriterCache
        """,
    },
    "train.summaries.writers": {
        f"tf.contrib.summary {_OPS}": """
            SummaryWriter all_summary_ops create_file_writer
            create_summary_file_writer=create_file_writer flush
        """,
        _OPS: "all_v2_summary_ops=all_summary_ops create_file_writer_v2",
        "tf.summary": "all_v2_summary_ops=all_summary_ops",
        _V2: "SummaryWriter create_file_writer=create_file_writer_v2 flush",
        f"{_V2} {_OPS}": "create_noop_writer record_if",
        f"{_V2}.experimental {_OPS}": "get_step set_step",
    },
    "train.summaries.contrib": {
        f"tf.contrib.summary {_OPS}": """
            always_record_summaries audio eval_dir generic graph=write_graph histogram image
            import_event initialize never_record_summaries record_summaries_every_n_global_steps
            scalar should_record_summaries summary_writer_initializer_op
        """,
        "tf.summary": "initialize",
    },
    "train.summaries.version_2": {
        _V2: "audio histogram image scalar text",
        f"{_V2} {_OPS}": "write",
        f"{_V2}.experimental {_OPS}": "summary_scope write_raw_pb",
    },
    "train.summaries.traces": {f"{_V2} {_OPS}": "trace_export trace_off trace_on"},
    "train.projector": {
        f"{_PROJECTOR} {_PROJECTOR}.projector_config_pb2": """
            EmbeddingInfo ProjectorConfig SpriteMetadata
        """,
        _PROJECTOR: "visualize_embeddings",
    },
}
