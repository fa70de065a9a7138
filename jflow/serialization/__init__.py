"""Conversions between graphs and their protobuf forms."""
