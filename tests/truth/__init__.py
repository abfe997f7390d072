"""Judges `rehearse` and `why` by real drains of generated estates. docs/truth.md has the method."""
