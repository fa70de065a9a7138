"""Heads: from a model's logits to its predictions, loss and metrics."""
