"""Feature columns and Estimator."""
