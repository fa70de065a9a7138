"""`tf.contrib.gan`, as TensorFlow 1.14 has it. Version 1.15 left it out."""
