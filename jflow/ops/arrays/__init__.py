"""Ops that measure, create, rearrange and index tensors without arithmetic."""
