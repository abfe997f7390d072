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
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          cache: ${{ inputs.candidate }}-${{ inputs.baseline }}
      - run: tox run -e gate -- --candidate="$CANDIDATE" ${BASELINE:+"--baseline=$BASELINE"} --artifacts=artifacts
        env:
          CANDIDATE: ${{ inputs.candidate }}
          BASELINE: ${{ inputs.baseline }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate
          path: artifacts
