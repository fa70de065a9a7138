"""Probability distributions and bijectors, as builders of graph nodes."""
