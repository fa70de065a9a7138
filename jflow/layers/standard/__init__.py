"""The layers that tf.keras, tf.layers and tf.contrib.layers share, with the defaults of Keras."""
