version: 1
budgets:
  - {job: raft, min_available: 2}
  - {job: "prod/web-*", group: api, min_available: 50%}
  - {job: wiki, max_outage: 2m}
accepted:
  - {job: db, group: db, findings: [outage, disk-lost], max_outage: 30s, likely_outage: 10s}
  - {namespace: prod, job: pinned, group: main, findings: [outage, unplaceable]}
