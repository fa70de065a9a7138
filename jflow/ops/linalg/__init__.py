"""Linear algebra on the last two axes of a tensor; any axes before them are a batch."""
