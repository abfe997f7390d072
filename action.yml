name: drainproof
description: Runs drainproof's suites on a Nomad build, gates a release, or rehearses a drain of your jobs.
inputs:
  command:
    description: run, gate, explore, rehearse or report.
    default: run
  nomad:
    description: For run, explore and rehearse, the build as a version or a path.
  candidate:
    description: For gate, the build that is to ship.
  baseline:
    description: For gate, the build that it replaces. For explore, a build whose own failures are not new.
  shard:
    description: For run and gate, the part to run, such as 2/4.
  arguments:
    description: More arguments. Quotes group words as in a shell, but nothing is expanded or run.
  artifacts:
    description: The folder for results and reports. By default, a new one outside the workspace.
  artifact-name:
    description: The name under which that folder is uploaded. By default, drainproof-COMMAND- and a random ending.
  upload:
    description: Whether to upload that folder.
    default: "true"
  retention-days:
    description: How long the upload is kept. By default, as the repository says.
outputs:
  exit-code:
    description: The command's exit code, with which the step also ends.
    value: ${{ steps.drainproof.outputs.exit-code }}
  artifacts:
    description: The folder that holds results and reports.
    value: ${{ steps.drainproof.outputs.artifacts }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install drainproof
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/drainproof-venv"
        "$RUNNER_TEMP/drainproof-venv/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    - uses: actions/cache@v4
      if: inputs.command != 'report'
      continue-on-error: true # as it refuses some keys, such as that of a path with a comma
      with:
        path: ~/.cache/drainproof/nomad
        key: drainproof-${{ runner.os }}-${{ runner.arch }}-${{ inputs.nomad }}-${{ inputs.candidate }}-${{ inputs.baseline }}
    - id: drainproof
      name: Run drainproof
      shell: bash
      # Inputs reach the script only as variables, so that none of them is ever read as code.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_NOMAD: ${{ inputs.nomad }}
        INPUT_CANDIDATE: ${{ inputs.candidate }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_ARTIFACTS: ${{ inputs.artifacts }}
        INPUT_ARTIFACT_NAME: ${{ inputs.artifact-name }}
      run: exec "$RUNNER_TEMP/drainproof-venv/bin/python" -P "$GITHUB_ACTION_PATH/.github/step.py"
    - uses: actions/upload-artifact@v4
      if: always() && inputs.upload == 'true' && steps.drainproof.outputs.artifacts
      with:
        name: ${{ steps.drainproof.outputs.artifact-name }}
        path: ${{ steps.drainproof.outputs.artifacts }}
        retention-days: ${{ inputs.retention-days }}
