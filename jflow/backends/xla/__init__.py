"""The XLA backend. All its modules but `support.py` and `layout.py` import JAX."""
