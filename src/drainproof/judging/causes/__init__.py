"""What a history must show for a failure to be a known issue, and not merely look like one.

Each cause is a question about one failure. A signature's `cause` names it, with `-` for `_`.
"""

from drainproof.judging.causes import (  # noqa: F401 (they register)
    agents,
    consul,
    deadlines,
    drainer,
    scheduler,
    shared_volumes,
    volumes,
    wakeups,
)
from drainproof.judging.causes.base import CAUSES, Case

__all__ = ["CAUSES", "Case"]
