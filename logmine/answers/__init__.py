"""One picture of waits and hosts, and the commands that read it."""
