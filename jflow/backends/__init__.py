"""The backends, each of which turns a block of the IR into a function."""
