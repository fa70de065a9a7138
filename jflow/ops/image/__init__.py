"""`tf.image` and `tf.contrib.image`."""
