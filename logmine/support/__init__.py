"""Helpers that know no scheduler."""
