"""Word vectors, for the light system."""
