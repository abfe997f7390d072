"""`managed_nodes`, which stands on both a scenario's waits and `why`."""
