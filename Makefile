# Each target does its own set-up. ARGS go to `drainproof run` or to tox: make e2e ARGS="-m core"
PYTHON ?= python3

.PHONY: e2e test

e2e: .venv/.drainproof
	.venv/bin/drainproof run $(ARGS)

test: .venv/.tox
	.venv/bin/tox run $(ARGS)

# Debian and Ubuntu leave ensurepip out of Python. Then the system's pip, if there is one, stands in.
.venv/.pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "drainproof needs Python 3.11 or later: make PYTHON=...")'
	@if $(PYTHON) -c 'import ensurepip' 2>/dev/null; then $(PYTHON) -m venv .venv; \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		$(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python .venv/bin/python install --quiet pip; \
	else echo "$(PYTHON) has neither ensurepip nor pip. On Debian or Ubuntu: apt install python3-venv" >&2; exit 1; fi
	@touch $@

.venv/.drainproof: pyproject.toml .venv/.pip
	.venv/bin/python -m pip install --quiet --editable .
	@touch $@

.venv/.tox: .venv/.pip
	.venv/bin/python -m pip install --quiet 'tox>=4.21,<5'
	@touch $@
