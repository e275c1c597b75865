"""Where events go: JSON lines and Kafka, and the state file that records what they have confirmed."""
