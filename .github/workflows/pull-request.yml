name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  harness:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: tox run -e lint,types,unit

  suites:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: tox run -e e2e -- --artifacts=artifacts
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: artifacts

  macos:
    runs-on: macos-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: tox run -e e2e -- -m core --nomad hashicorp:1.11.3 --artifacts=artifacts
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report-macos
          path: artifacts
