"""From a history to an outcome: the rules, the known issues, and the results."""
