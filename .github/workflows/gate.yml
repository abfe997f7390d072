name: Gate

on:
  workflow_dispatch:
    inputs:
      candidate:
        description: The release that is to ship, as a version or hashicorp:VERSION
        type: string
        required: true
      baseline:
        description: The release that it replaces
        type: string
  workflow_call:
    inputs:
      candidate:
        type: string
        required: true
      baseline:
        type: string

permissions:
  contents: read

jobs:
  shards:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          command: gate
          candidate: ${{ inputs.candidate }}
          baseline: ${{ inputs.baseline }}
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          artifact-name: gate-shard-${{ matrix.shard }}
          retention-days: 2

  gate:
    needs: shards
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: gate-shard-*
          path: artifacts/shards
      - uses: ./
        with:
          command: gate
          candidate: ${{ inputs.candidate }}
          baseline: ${{ inputs.baseline }}
          arguments: --from artifacts/shards
          artifacts: artifacts
          artifact-name: gate
