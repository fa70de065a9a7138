"""The pass `replicate`: its analysis, the ops that it makes, and the rewrite itself."""
