name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  suites:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        nomad: ["1.3.14", "1.4.9", "1.5.0", "1.5.6", "1.6.3", "1.7.7", "1.9.7", "1.11.2", "1.11.3"]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          cache: ${{ matrix.nomad }}
      - run: tox run -e nightly -- --nomad="$NOMAD" --artifacts=artifacts
        env:
          NOMAD: ${{ matrix.nomad }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: run-${{ matrix.nomad }}
          path: artifacts
          retention-days: 2

  track-record:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          cache: track-record
      - run: tox run -e track-record -- --artifacts=artifacts
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: track-record
          path: artifacts

  report:
    needs: suites
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - uses: actions/download-artifact@v4
        with:
          pattern: run-*
          path: artifacts/runs
      - run: tox run -e report -- artifacts/runs --artifacts=artifacts
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: artifacts
      - name: Fail if any runner did, as it may have left no results
        if: needs.suites.result != 'success'
        run: exit 1
