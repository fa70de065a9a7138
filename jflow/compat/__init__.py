"""TensorFlow's names and import paths, as tables over the implementation."""
