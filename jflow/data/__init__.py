"""Input pipelines: datasets, readers and batching."""
