"""Why Marathon's apps wait."""
