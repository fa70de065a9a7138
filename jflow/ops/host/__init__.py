"""Ops that call Python, print, or stop a step whose values are wrong."""
