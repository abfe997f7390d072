"""Judges `rehearse` and `why` by real drains of generated estates. See docs/reference/accuracy.md."""
