"""`tf.profiler` and its like: parameters and flops from shapes, and the times of segments."""
