"""`tf.math` and `tf.bitwise`: arithmetic, comparisons, reductions and segments."""
