version: 1
finding: complete-means-stopped (allocation=stopping)
nomad: 1.5.0
reproduced: 5 of 5
clients: 2
steps:
- {do: run, job: a, node: 1, stop_seconds: 1.5}
- {do: drain, after: 0.3, node: 1, deadline: 3600.0}
