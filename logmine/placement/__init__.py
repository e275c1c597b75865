"""Whether an app fits a set of hosts, and which change makes it. It is pure, and knows no events."""
