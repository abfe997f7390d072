"""Which promises a fault suspends, and for how long.

A fault excuses only lateness, only where it can cause it, and only until the history shows that Nomad has
recovered, or it has had time to. It never excuses doing something too early or in the wrong order.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from drainproof.history.records import Fault, Header

# An election, then up to 10 s in which clients back off before they ask a server again.
SERVER_RECOVERY = 20.0
# A client that is back registers, restores its tasks and reports, each after a back-off.
CLIENT_RECOVERY = 15.0
# A fault of one among several servers sets off an election within so long, if at all.
_ELECTION = 3.0

_BEGINNINGS = ("kill", "stop", "freeze", "cut-off", "pause-scheduler")
_ENDS = ("start", "thaw", "reconnect", "resume-scheduler")

Scope = Literal["servers", "scheduler", "client"]


@dataclass(frozen=True)
class Outage:
    scope: Scope
    start: float
    end: float  # by then everything has had time to recover
    agent: str | None = None
    mended_at: float = math.inf  # from then on, an event can show that it has recovered


def consul_of(client: str) -> str:
    """The name of the Consul agent beside that client."""
    return f"consul-of-{client}"


def under_way(faults: Iterable[Fault]) -> bool:
    """Whether one of them has yet to be ended."""
    named = ((fault.agent, "stop" if fault.detail == "SIGINT" else fault.name) for fault in faults)
    latest = {agent: name for agent, name in named if name in _BEGINNINGS + _ENDS}
    return any(name in _BEGINNINGS for name in latest.values())


def _mended_at(fault: Fault, header: Header) -> float:
    """A leader that stops or hangs may go on for a while, so what it commits shows nothing."""
    if fault.name in ("stop", "freeze", "cut-off"):
        return math.inf
    return fault.at + _ELECTION * header.time_scale * (len(header.servers) > 1)


def find(faults: Iterable[Fault], header: Header) -> list[Outage]:
    outages: list[Outage] = []
    down: dict[str | None, float] = {}
    no_quorum_since: float | None = None
    recovery = SERVER_RECOVERY * header.time_scale

    def close(agent: str | None, start: float, end: float) -> None:
        if agent is None:
            outages.append(Outage("scheduler", start, end))
        elif agent not in header.servers:
            outages.append(Outage("client", start, end + CLIENT_RECOVERY * header.time_scale, agent, end))

    for fault in faults:
        if fault.name in _BEGINNINGS:
            down.setdefault(fault.agent, fault.at)
        elif fault.name in _ENDS and fault.agent in down:
            close(fault.agent, down.pop(fault.agent), fault.at)
        if fault.agent in header.servers:
            quorum = 2 * sum(server not in down for server in header.servers) > len(header.servers)
            if quorum:
                since, mended_at = no_quorum_since or fault.at, _mended_at(fault, header)
                outages.append(Outage("servers", since, fault.at + recovery, mended_at=mended_at))
            no_quorum_since = None if quorum else no_quorum_since or fault.at
    for agent, start in down.items():
        close(agent, start, float("inf"))
    if no_quorum_since:
        outages.append(Outage("servers", no_quorum_since, float("inf")))
    return sorted(outages, key=lambda outage: outage.start)
