"""Loaded by `track-record --reports`: saves beside each history what it takes to run it again by hand."""

from collections.abc import Generator
from contextlib import ExitStack

import pytest

from drainproof.explore.ingredients import Ingredients
from drainproof.plugin.harness import TRIAL


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    with ExitStack() as stack:
        if TRIAL in pyfuncitem.stash:
            noted = Ingredients()
            stack.callback(noted.save, pyfuncitem.stash[TRIAL].folder)
            stack.enter_context(noted.noted_from(pyfuncitem.funcargs["cluster"]))  # type: ignore[arg-type]
        return (yield)
