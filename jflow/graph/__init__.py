"""Graphs, and what an op is. Nothing here knows how a graph is run."""
