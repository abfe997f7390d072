"""Recording a history, storing it, and reading it as a timeline."""
