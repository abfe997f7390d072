"""Runs one scenario on one cluster, or the suites on one build."""
