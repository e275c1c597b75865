"""From events to a diagnosis. It reads events only, never log text."""
