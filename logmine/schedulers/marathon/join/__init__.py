"""From facts to events: attempts, offers and waits."""
