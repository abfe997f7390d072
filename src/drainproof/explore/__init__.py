"""A search for schedules that make Nomad behave in new ways, judged by the same rules as the suites."""
