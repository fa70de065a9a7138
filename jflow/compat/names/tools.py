"""The profiler, the graph editor, and the small packages of `tf.contrib`."""

NAMES = {
    "train.profiler": {
        "tf.profiler tf.python.profiler.model_analyzer": "profile",
        "tf.profiler tf.python.profiler.option_builder": "ProfileOptionBuilder",
        "tf.contrib.tfprof.model_analyzer": """
            FLOAT_OPS_OPTIONS=FLOP_OPTIONS TRAINABLE_VARS_PARAMS_STAT_OPTIONS=PARAMETER_OPTIONS
            print_model_analysis
        """,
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
