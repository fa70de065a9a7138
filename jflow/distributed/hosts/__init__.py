"""Joining processes, and running one script on all of them."""
