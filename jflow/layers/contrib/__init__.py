"""tf.contrib.layers, tf.contrib.framework and slim, but for the parts that train or restore."""
