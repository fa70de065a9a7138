"""Summaries that ops write to the default writer, eagerly, in a function or in a graph."""
