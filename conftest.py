"""What the checkout needs to run e2e/. The fixtures themselves come from the drainproof plugin."""

from importlib.util import find_spec
from pathlib import Path

import pytest

if find_spec("drainproof") is None:
    pytest.exit("drainproof is not installed here: run `make e2e`, or `pip install -e .` first", 4)

pytest_plugins = ["pytester"]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Fetch Nomad before the suites start, and name it in the header."""
    from drainproof.plugin import options

    if any("e2e" in Path(argument).parts for argument in config.args):
        options.announce(config)
