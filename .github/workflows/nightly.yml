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
      - uses: ./
        with:
          nomad: ${{ matrix.nomad }}
          arguments: --repeat 3
          artifact-name: run-${{ matrix.nomad }}
          retention-days: 2

  twists:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - name: Run a seventh of all pairs of scenario and twist, so that a week covers them all
        run: >-
          tox run -e e2e -- --twist all --seed "$(date -u +%G%V)" --shard "$(date -u +%u)/7"
          --nomad 1.11.3 --upgrade-from 1.11.2 --artifacts artifacts
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: twists
          path: artifacts

  explore:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-
      - uses: ./
        with:
          command: explore
          nomad: "1.11.3"
          baseline: "1.11.2"
          arguments: --duration 20m --corpus corpus
          artifact-name: explore
          retention-days: 14
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && hashFiles('corpus/*.yaml') }}
        with:
          path: corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}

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

  truth:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - name: Rehearse and drain 200 estates that no earlier night had
        run: |
          day=$(date -u +%Y%m%d)
          tox run -e truth -- --seeds "${day}000-${day}199" --jobs 4 --artifacts artifacts
      - name: Take 30 more through a maintenance with budgets
        if: ${{ !cancelled() }}
        run: |
          day=$(date -u +%Y%m%d)
          tox run -e truth -- --budgets --seeds "${day}200-${day}229" --jobs 4 --artifacts artifacts/budgets
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: truth
          path: artifacts
          retention-days: 14

  report:
    needs: suites
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: run-*
          path: artifacts/runs
      - uses: actions/cache/restore@v4
        with:
          path: nights
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nights-
      - run: mkdir -p nights
      - uses: ./
        with:
          command: report
          arguments: artifacts/runs --earlier nights
          artifacts: artifacts
          artifact-name: report
      - name: Keep the results of the last 14 nights
        if: ${{ !cancelled() && hashFiles('artifacts/results.json') }}
        run: |
          install -D artifacts/results.json "nights/$(date -u +%FT%H%M%S)/results.json"
          printf '%s\n' nights/* | head -n -14 | xargs -r rm -r
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && hashFiles('artifacts/results.json') }}
        with:
          path: nights
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Fail if any runner did, as it may have left no results
        if: needs.suites.result != 'success'
        run: exit 1
