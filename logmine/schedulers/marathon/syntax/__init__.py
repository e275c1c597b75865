"""From the text of one message to its fact."""
