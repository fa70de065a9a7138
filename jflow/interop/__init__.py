"""The bridge to JAX, Flax, optax, SQL engines and notebooks."""
