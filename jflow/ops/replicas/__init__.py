"""Computations that run once for each of several replicas, as on the cores of a TPU."""
