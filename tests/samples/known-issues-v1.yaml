version: 1
issues:
  - id: OPS-7
    link: https://tracker.example/OPS-7
    summary: Our patched build leaves an empty node draining.
    introduced: [1.9.2, 1.10.0]
    fixed: [1.9.5, 1.10.3]
    signatures:
      - rule: drain-finishes
        when: {last_allocation: failed}
      - assertion: our-promise
        scenario: tests/test_ours.py
    shown_by: tests/test_ours.py::test_it
    red: 1.9.2
    green: 1.9.7
    racy: true
