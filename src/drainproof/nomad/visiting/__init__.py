"""Reading a cluster that we did not start."""
