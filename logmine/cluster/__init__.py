"""The one model of what waits and why: coverage, waits, causes and their sentences."""
