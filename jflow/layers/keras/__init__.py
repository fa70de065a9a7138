"""What only tf.keras has: its backend, its other layers, and models as builders of graph nodes."""
