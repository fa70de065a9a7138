"""`tf.test`, so that the tests of a TensorFlow 1 repository run."""
