"""The functions and classes of `tf.compat.v2` that differ from those of version 1."""
