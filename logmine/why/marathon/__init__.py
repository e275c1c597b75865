"""The diagnosis of Marathon's apps."""
