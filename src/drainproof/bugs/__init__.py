"""The bugs of Nomad's that drainproof knows, with one module for each area of Nomad.

Each is declared above its cause: the question that a history must answer with yes, for a failure to be that
bug and not merely look like it. An id that is a number is an issue or pull request of hashicorp/nomad.
tests/histories has each one's recording as `bug-ID.jsonl`, and its near miss under `near-misses/`.
"""

from importlib import import_module
from pkgutil import iter_modules

from drainproof.bugs.bounds import BOUNDS
from drainproof.bugs.bug import BUGS
from drainproof.bugs.scene import CAUSES

for _area in iter_modules(__path__):
    import_module(f"{__name__}.{_area.name}")

__all__ = ["BOUNDS", "BUGS", "CAUSES"]
