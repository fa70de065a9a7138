"""Stored formats, as conversions between bytes and arrays or messages."""
