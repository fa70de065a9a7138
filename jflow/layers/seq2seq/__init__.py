"""Decoders, attention and losses for sequence-to-sequence models."""
