"""Checkpoints on disk. `store.py` opens and writes them, in any of three formats."""
