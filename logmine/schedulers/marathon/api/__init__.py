"""From the JSON of Marathon and Mesos to events."""
