"""Plumbing that knows nothing of drains: durations, versions, folders and files."""
