"""Eager execution, tapes and `tf.function`. `graph/eager.py` tells how they fit the graph."""
