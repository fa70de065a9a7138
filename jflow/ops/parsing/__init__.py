"""Ops that turn files and records into tensors."""
