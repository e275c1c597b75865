"""Apache YuniKorn: REST replies and event records to events."""
