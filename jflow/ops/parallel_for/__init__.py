"""`pfor` and `vectorized_map`: a loop whose body is built again to do every trip at once."""
