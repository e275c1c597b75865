"""A diagnosis in a terminal, on a page or as JSON."""
