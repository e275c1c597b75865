"""From Kubernetes' objects, kubectl's text and the scheduler's log to events."""
