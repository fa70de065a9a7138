"""Optimizers, savers and managed training."""
