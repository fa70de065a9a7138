"""The classes of `tf.keras.metrics`. Its functions are in `keras/losses.py`."""
