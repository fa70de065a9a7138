"""Helpers that programs import from `tensorflow.python`, and that jflow itself never needs."""
