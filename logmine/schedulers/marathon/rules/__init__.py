"""Marathon's rules, for the matcher."""
