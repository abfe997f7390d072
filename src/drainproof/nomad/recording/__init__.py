"""From a cluster's events to a history's records."""
