"""Files, flags, logging and the process that a script runs in."""
