"""Nodes that are borrowed from a running cluster."""
