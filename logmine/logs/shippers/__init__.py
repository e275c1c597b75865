"""Logs as shippers and stores hand them over: JSON lines, replies and CSV, in any order."""
