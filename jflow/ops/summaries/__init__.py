"""Ops that describe tensors for TensorBoard, and ops that write the descriptions."""
