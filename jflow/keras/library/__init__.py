"""What surrounds a Keras model: data sets, preprocessing, published networks and drawings."""
