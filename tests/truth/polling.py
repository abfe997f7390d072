"""Asks `why` over and over, and looks at the machine just after each exit 0."""

import time

from msgspec import Struct

from truth.estate import node_name

PAUSE = 0.3
PATIENCE = 20  # for exit 0, once the drain is over and the node is empty


class Poll(Struct, kw_only=True, omit_defaults=True):
    """An answer that differs from the one before it."""

    at: float  # since the drain began
    node: str
    status: int | None
    there: list[str] = []  # after exit 0: what still ran or was mounted, or started later
    said: str = ""
    empty: bool = False  # the node had long been empty


def occupants(premises, node):
    """What must be gone from the node before it is powered off."""
    ignored = premises.system_jobs if premises.estate.ignore_system else ()
    processes = (p for p in premises.machine.processes() if p.node == node and p.job not in ignored)
    mounts = (mount for mount in premises.machine.mounts() if mount.node == node)
    return sorted(
        [f"{p.job} {p.allocation[:8]} runs {p.task}" for p in processes]
        + [f"{mount.allocation[:8]} has a mount" for mount in mounts]
    )


def poll(premises, ask, began, stop):
    """Until `stop` is set, and then for as long as an empty node may take to get exit 0."""
    polls, latest = [], {}

    def sample(node, empty=False):
        status, said = ask(node)
        at = round(time.time() - began, 2)
        there = occupants(premises, node) if status == 0 else []
        if empty or latest.get(node) != (status, there):
            polls.append(Poll(at=at, node=node, status=status, there=there, said=said, empty=empty))
        latest[node] = status, there
        return status

    nodes = [node_name(number) for number in premises.estate.drained]
    while not stop.wait(PAUSE):
        for node in nodes:
            sample(node)
    give_up = time.monotonic() + PATIENCE
    for node in nodes:
        while sample(node) != 0 and not premises.estate.blind and not occupants(premises, node):
            if time.monotonic() > give_up:
                sample(node, empty=True)
                break
            time.sleep(PAUSE)

    starts = [mark for mark in premises.machine.marks() if mark.what == "started"]
    for each in polls:
        later = (mark for mark in starts if mark.node == each.node and mark.at > began + each.at)
        if each.status == 0:
            each.there += [f"{mark.job} {mark.allocation[:8]} starts {mark.task} later" for mark in later]
    return polls
