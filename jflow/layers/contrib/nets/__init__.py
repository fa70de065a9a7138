"""The image classifiers of slim, with the variable names of their published checkpoints."""
