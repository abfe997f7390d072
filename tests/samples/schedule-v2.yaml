version: 2
finding: drain-finishes (last_allocation=job-purged)
nomad: 1.11.3
clients: 1
steps:
- {do: run, job: a, node: 1, stop_seconds: 2.5}
- {do: drain, node: 1, deadline: 3600}
- {do: purge, when: told-to-stop, of: a, after: 0.1, job: a}
