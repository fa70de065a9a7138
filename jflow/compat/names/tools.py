"""The profiler, the graph editor, and the small packages of `tf.contrib`."""

_PROFILER = "tf.python.profiler"
_TFPROF = "tf.contrib.tfprof"

NAMES = {
    "train.profiling.profiler": {
        f"tf.profiler {_PROFILER}.model_analyzer {_PROFILER}.profiler": "Profiler advise profile",
        f"tf.profiler {_PROFILER}.tfprof_logger {_TFPROF}.tfprof_logger": "write_op_log",
        f"{_TFPROF} {_PROFILER}.profile_context": "ProfileContext",
        f"{_TFPROF}.model_analyzer": """
            ProfileContext Profiler advise=advise_by_old_names print_model_analysis
        """,
    },
    "train.profiling.options": {
        f"tf.profiler {_PROFILER}.option_builder {_PROFILER}.profiler": "ProfileOptionBuilder",
        f"{_PROFILER}.model_analyzer {_TFPROF}.model_analyzer": "ALL_ADVICE",
        f"{_TFPROF}.model_analyzer": """
            FLOAT_OPS_OPTIONS=FLOP_OPTIONS TRAINABLE_VARS_PARAMS_STAT_OPTIONS=PARAMETER_OPTIONS
            PRINT_ALL_TIMING_MEMORY=TIME_OPTIONS
        """,
    },
    "train.profiling.stat_summarizer": {
        "tf.contrib.stat_summarizer": """
            StatSummarizer NewStatSummarizer=StatSummarizer
            DeleteStatSummarizer=delete_stat_summarizer
        """,
    },
    "formats.protos": {
        "tf.profiler tf.core.profiler.tfprof_output_pb2": """
            AdviceProto GraphNodeProto MultiGraphNodeProto
        """,
        "tf.profiler tf.core.profiler.tfprof_log_pb2": "OpLogProto",
        "tf.core.profiler.tfprof_log_pb2": "OpLogEntry",
    },
    "ops.graph_editor": {
        "tf.contrib.graph_editor": """
            SubGraphView TransformerInfo add_control_inputs copy_with_input_replacements filter_ops
            filter_ops_from_regex filter_ts filter_ts_from_regex get_backward_walk_ops
            get_forward_walk_ops graph_replace make_view=sgv reroute_ts select_ops sgv
        """,
    },
    "train.contrib.kmeans": {
        "tf.contrib.factorization tf.contrib.factorization.python.ops.clustering_ops": """
            COSINE_DISTANCE KMEANS_PLUS_PLUS_INIT KMeans RANDOM_INIT SQUARED_EUCLIDEAN_DISTANCE
        """,
    },
    "layers.contrib.nn": {
        "tf.contrib.nn": "alpha_dropout scaled_softplus",
        "tf.contrib.sparsemax": "sparsemax",
        "tf.contrib.nccl tf.python.ops.nccl_ops": "all_sum",
    },
}
