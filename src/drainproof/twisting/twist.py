"""How a twist is declared."""

import inspect
import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from drainproof.errors import BadInput, unknown
from drainproof.scenario.needs import Needs
from drainproof.support import userfiles
from drainproof.twisting.moments import MOMENTS

if TYPE_CHECKING:
    from drainproof.scenario.cluster import Cluster
    from drainproof.scenario.node import Node

NONE, RANDOM, ALL = "none", "random", "all"

Steps = Generator[None, "Node", None]
Play = Callable[["Cluster"], Steps]


@dataclass(frozen=True)
class Twist:
    name: str
    play: Play
    moments: tuple[str, ...]
    needs: Needs


class Timed(NamedTuple):
    """A twist, and the moment that it waits for."""

    twist: Twist
    moment: str

    def __str__(self) -> str:
        return f"{self.twist.name}@{self.moment}"


def twist(
    name: str,
    *,
    at: Sequence[str] = ("before", "begun", "first-mark", "stopping", "completion"),
    **needs: object,
) -> Callable[[Play], Twist]:
    """Makes a twist of a generator that takes the cluster.

    What comes before its `yield` runs ahead of the scenario. The rest runs at the twist's moment, and the
    `yield` gives it the node that drains. It raises `Unsupported` if it cannot apply.

    Args:
        name: What `--twist` calls it.
        at: The moments at which it may fire.
        needs: What it needs of the cluster, as for `@pytest.mark.nomad`.
    """
    moments = [at] if isinstance(at, str) else list(at)
    if not re.fullmatch(r"[a-z][a-z0-9-]*", str(name)) or name in (NONE, RANDOM, ALL):
        raise BadInput(f"{name!r} cannot name a twist: use lower-case words and hyphens, as in 'slow-disk'")
    for moment in moments or [""]:
        if moment not in MOMENTS:
            raise BadInput(unknown("moment", str(moment), MOMENTS))
    wanted = userfiles.convert(needs, Needs)

    def declare(play: Play) -> Twist:
        if not inspect.isgeneratorfunction(play):
            raise BadInput(f"the twist {name} needs a `yield`, at which it waits for its moment")
        return Twist(name, play, tuple(m for m in MOMENTS if m in moments), wanted)

    return declare
