"""Replicated computations, as TensorFlow runs on the cores of a TPU."""

_TPU = "tf.tpu tf.contrib.tpu"


def _home(module: str) -> str:
    return f"tf.python.tpu.{module} tf.contrib.tpu.python.tpu.{module}"


NAMES = {
    "ops.replicas.computations": {
        f"{_TPU} {_home('tpu')}": """
            batch_parallel core initialize_system outside_compilation replicate rewrite shard
            shutdown_system
        """,
        _home("tpu_function"): "get_tpu_context",
        "tf.xla.experimental tf.contrib.compiler.xla tf.python.compiler.xla.xla": """
            compile=xla_compile
        """,
    },
    "ops.replicas.markers": {
        f"{_TPU} tf.python.tpu.ops.tpu_ops tf.contrib.tpu.python.ops.tpu_ops": "cross_replica_sum",
    },
    "ops.replicas.training_loops": {
        f"tf.contrib.tpu {_home('training_loop')}": "repeat while_loop",
    },
}
