"""Marathon: messages to facts to attempts to events, and its queue JSON."""
