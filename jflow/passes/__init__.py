"""Passes, each of which takes a block of the IR and returns one. `pipeline.py` has their order."""
