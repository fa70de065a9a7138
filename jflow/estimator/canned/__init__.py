"""The ready-made estimators."""
