"""Keeps a local cluster's agents away from cgroups that are not theirs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from drainproof.backends.housekeeping import cgroups, host
from drainproof.errors import Inconclusive


class Isolation(StrEnum):
    """Each value says how the agents run."""

    NONE = "agents run as you, and use no cgroups"
    CGROUPS = "agents run as root, and see only cgroups of their own"
    NOBODY = "agents run as nobody and use no cgroups, since root may not make private ones here"
    STUCK = "agents run as root and cannot write to the cgroups, which Nomad 1.7 and later refuse"


def places_for(name: str) -> list[Path]:
    """The cgroups that `entered` may make."""
    return [hierarchy.place_for(name) for hierarchy in cgroups.hierarchies()] if os.geteuid() == 0 else []


@contextmanager
def entered(name: str) -> Iterator[Isolation]:
    """It holds for this process, which must have no other thread, and for all that it starts."""
    with ExitStack() as stack:
        yield _enter(name, stack)


def _enter(name: str, stack: ExitStack) -> Isolation:
    if not places_for(name):
        return Isolation.NONE
    with suppress(OSError):
        stack.enter_context(cgroups.private(name))
        return Isolation.CGROUPS
    # Any client makes cgroups where it can, and our `nobody` has root's right to files.
    with suppress(OSError):
        stack.enter_context(cgroups.read_only())
    if any(os.access(hierarchy.top, os.W_OK) for hierarchy in cgroups.hierarchies()):
        raise Inconclusive(
            "root's agents would change this machine's cgroups, and without CAP_SYS_ADMIN "
            "we cannot hide those: run as another user"
        )
    with suppress(OSError):
        stack.enter_context(host.as_nobody())
        return Isolation.NOBODY
    return Isolation.STUCK
