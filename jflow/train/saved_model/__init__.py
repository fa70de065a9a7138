"""SavedModel: a directory of meta graphs, variables and assets that TensorFlow can load."""
