"""Random drain schedules, judged by the same rules as the suites, and shrunk when they find something."""
