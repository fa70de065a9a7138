"""Describing, copying, saving and loading Keras models, in TensorFlow's formats."""
