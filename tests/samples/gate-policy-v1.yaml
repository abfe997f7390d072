version: 1
required: ["*", e2e/test_upgrade.py]
optional: [e2e/test_scale.py]
may_skip:
  - {scenario: e2e/test_client_faults.py, reason: "*--backend docker"}
notable_factor: 3
notable_seconds: 5
