"""Drains that other people start, on clusters that are only read: `why` and `watch`."""
