"""What `tf.data.experimental` and `tf.contrib.data` add to `Dataset`."""
