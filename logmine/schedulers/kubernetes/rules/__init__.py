"""Kubernetes' rules, for the matcher."""
