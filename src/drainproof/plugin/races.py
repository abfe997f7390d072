"""Loaded only by `track-record`: one run of a race proves nothing, on either release."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--race", action="append", default=[], help="a scenario that gets several attempts")
