# Each target does its own set-up. ARGS go to `drainproof run` or to tox: make e2e ARGS="-m core"
PYTHON ?= python3

.PHONY: e2e test

e2e: .venv/.drainproof
	.venv/bin/drainproof run $(ARGS)

test: .venv/.tox
	.venv/bin/tox run $(ARGS)

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "drainproof needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.drainproof: pyproject.toml .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable .
	@touch $@

.venv/.tox: .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet 'tox>=4.21,<5'
	@touch $@
