"""Conditionals, loops and TensorArrays."""
