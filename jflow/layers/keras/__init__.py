"""The backend of tf.keras, and the layers that only it has."""
