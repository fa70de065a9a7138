"""Variables: making them, changing them and sharing them by name."""
