"""drainproof tells you whether a Nomad build drains nodes correctly.

The names in `__all__` are the public API. Everything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drainproof.errors import BadInput, Inconclusive, NomadError, Unsupported, WaitTimeout
    from drainproof.history.records import Allocation
    from drainproof.history.timeline import Timeline
    from drainproof.judging.rules.base import HELD, Violation, rule
    from drainproof.managed.nodes import managed_nodes
    from drainproof.scenario.acl import Acl
    from drainproof.scenario.claims import premise, promise
    from drainproof.scenario.cluster import Cluster
    from drainproof.scenario.drain import Drain
    from drainproof.scenario.job import Job
    from drainproof.scenario.node import Node
    from drainproof.scenario.waits import consistently, eventually
    from drainproof.twisting.twist import twist

__all__ = [
    "HELD", "Acl", "Allocation", "BadInput", "Cluster", "Drain", "Inconclusive", "Job", "Node", "NomadError",
    "Timeline", "Unsupported", "Violation", "WaitTimeout", "consistently", "eventually", "managed_nodes",
    "premise", "promise", "rule", "twist",
]  # fmt: skip

# Imported on first use: pytest loads this package in every run, also in those that never use it.
_HOMES = {
    "errors": ("BadInput", "Inconclusive", "NomadError", "Unsupported", "WaitTimeout"),
    "history.records": ("Allocation",),
    "history.timeline": ("Timeline",),
    "judging.rules.base": ("HELD", "Violation", "rule"),
    "scenario.acl": ("Acl",),
    "scenario.claims": ("premise", "promise"),
    "scenario.cluster": ("Cluster",),
    "scenario.drain": ("Drain",),
    "scenario.job": ("Job",),
    "managed.nodes": ("managed_nodes",),
    "scenario.node": ("Node",),
    "scenario.waits": ("consistently", "eventually"),
    "twisting.twist": ("twist",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
