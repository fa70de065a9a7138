"""Clusters of ps and worker tasks, which share the state that is placed on each other."""
