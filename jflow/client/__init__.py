"""`Session`, and the other ways in which a program asks for a run."""
