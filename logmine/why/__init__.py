"""Events to a diagnosis, and its views. Reads events only, never log text."""
