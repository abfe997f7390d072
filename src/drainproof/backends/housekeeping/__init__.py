"""Keeps this machine clean, however a run ends."""
