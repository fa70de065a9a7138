"""The old behaviours that `table.py` names, in a file for each library."""
