"""Benchmarks. They are no tests: run them by hand, as docs/performance.md says."""
