"""`tf.distribute`: strategies, whose replicas share one copy of each variable on a mesh."""
