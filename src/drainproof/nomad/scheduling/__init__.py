"""Our own reckoning of where work fits, which does not ask the scheduler."""
