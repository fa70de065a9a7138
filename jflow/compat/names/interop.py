"""The bridge to JAX, Flax, optax, SQL engines and notebooks. TensorFlow has none of these."""

NAMES = {
    "interop.optax_optimizer": {"tf.train": "OptaxOptimizer"},
    "interop.jax_in_graph": {"tf.interop": "jax_op"},
    "interop.flax_in_graph": {"tf.interop": "flax_layer"},
    "interop.graph_in_jax": {"tf.interop": "to_jax"},
    "interop.graph_in_flax": {"tf.interop": "to_flax"},
    "interop.exporting": {"tf.interop": "export"},
    "interop.artifact": {"tf.interop": "load"},
    "interop.sql": {"tf.interop": "to_duckdb to_spark"},
    "compat.ipython": {"tf": "load_ipython_extension"},
}
