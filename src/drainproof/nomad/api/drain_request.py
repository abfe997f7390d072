"""What a drain is asked to do, whether through the API or the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class DrainRequest:
    deadline: float | None  # None: no deadline
    force: bool = False
    ignore_system: bool = False
    meta: Mapping[str, str] = field(default_factory=dict)
