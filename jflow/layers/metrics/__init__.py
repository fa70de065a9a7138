"""Metrics that accumulate in local variables: each gives a value and an op that updates it."""
