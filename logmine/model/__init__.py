"""The nouns: events, needs, hosts, time and answers."""
