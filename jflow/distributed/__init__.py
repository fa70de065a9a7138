"""Placing a graph on many devices."""
