"""Ragged tensors, whose rows have different lengths."""
