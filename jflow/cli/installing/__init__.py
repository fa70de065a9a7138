"""`jflow pip install`: an old project's requirements, on this Python and without TensorFlow."""
