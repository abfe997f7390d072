name: Set up
description: Installs Python and tox, and restores the Nomad releases that earlier runs fetched.
inputs:
  cache:
    description: Names the set of releases that the job uses.
    default: pinned
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        cache: pip
        cache-dependency-path: pyproject.toml
    - run: pip install 'tox>=4.21,<5'
      shell: bash
    - uses: actions/cache@v4
      with:
        path: ~/.cache/drainproof/nomad
        key: nomad-${{ runner.arch }}-${{ inputs.cache }}
