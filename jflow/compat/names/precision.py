"""Mixed precision, loss scaling, and ways to save and measure memory."""

_HOME = "tf.python.training.experimental"
_PUBLIC = "tf.train.experimental"
_CONTRIB = "tf.contrib.mixed_precision"
_STATS = "tf.contrib.memory_stats"

NAMES = {
    "train.loss_scales": {
        f"{_PUBLIC} {_HOME}.loss_scale": "DynamicLossScale FixedLossScale LossScale",
        f"{_HOME}.loss_scale": "get",
        f"{_CONTRIB} {_CONTRIB}.python.loss_scale_manager": """
            ExponentialUpdateLossScaleManager FixedLossScaleManager LossScaleManager
        """,
    },
    "train.mixed_precision": {
        f"{_PUBLIC} {_HOME}.loss_scale_optimizer": "MixedPrecisionLossScaleOptimizer",
        f"{_PUBLIC} {_HOME}.mixed_precision": """
            disable_mixed_precision_graph_rewrite enable_mixed_precision_graph_rewrite
        """,
        f"{_CONTRIB} {_CONTRIB}.python.loss_scale_optimizer": "LossScaleOptimizer",
        "tf.tpu tf.contrib.tpu tf.contrib.tpu.python.tpu.bfloat16 tf.python.tpu.bfloat16": """
            bfloat16_scope
        """,
    },
    "ops.gradients.recomputation": {"tf tf.python.ops.custom_gradient": "recompute_grad"},
    "layers.contrib.recomputation": {
        "tf.contrib.layers tf.contrib.layers.python.layers.rev_block_lib": """
            RevBlock recompute_grad rev_block
        """,
    },
    "ops.host.memory_stats": {
        f"{_STATS} {_STATS}.python.ops.memory_stats_ops": """
            BytesInUse=bytes_in_use BytesLimit=bytes_limit MaxBytesInUse=max_bytes_in_use
        """,
    },
}
