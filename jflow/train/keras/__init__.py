"""The optimizers of tf.keras, and their schedules."""
