"""The XLA backend. All its modules but `support.py` and `device_map.py` import JAX."""
