"""Whether nodes of a live cluster may be drained now. Every request is a GET."""
