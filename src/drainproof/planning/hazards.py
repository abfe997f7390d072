"""Nomad's known bugs that a rolling maintenance can meet, and how a plan stays clear of each."""

from collections.abc import Iterator
from functools import cache

from drainproof.judging import known_issues

# Each leaves an empty node draining, and a drain with a new deadline makes the drainer look at it again.
# nomad/drainer/watch_nodes.go: Update. No choice of waves avoids them, as none knows when a task will exit.
_FORGETS_A_NODE = ("overlapping-drains", "sysbatch-ends-mid-drain", "stopping-before-drain")
OUTPACES = "26175"
LOSES_SYSTEM_JOBS = "27499"
_ENDS_TOO_SOON = "14348"


@cache
def has(version: str, bug: str) -> bool:
    return any(issue.id == bug and issue.may_affect(version) for issue in known_issues.bundled())


def precautions(version: str) -> Iterator[str]:
    yield (
        "Close all of a wave's nodes before you drain any, and wait for `drainproof ready`. Start the wave's "
        "drains together, and force none."
    )
    if bugs := [bug for bug in _FORGETS_A_NODE if has(version, bug)]:
        yield (
            "If a node is empty and still draining, give its drain command again. Nomad may have overlooked "
            f"the end of its last allocation, and would wait for the deadline ({_cited(*bugs)})."
        )
    if has(version, _ENDS_TOO_SOON):
        yield (
            "Power a node off only when `drainproof why` allows it. This Nomad calls a drain complete while "
            f"tasks still run ({_cited(_ENDS_TOO_SOON)})."
        )
    if has(version, OUTPACES):
        yield (
            "No wave relies on migrate's max_parallel to keep a budget, since this Nomad can move more than "
            f"that ({_cited(OUTPACES)})."
        )
    if has(version, LOSES_SYSTEM_JOBS):
        yield (
            "After each wave, run `nomad job eval` for the system jobs that it lists. This Nomad does not "
            f"bring them back to a node that reopens ({_cited(LOSES_SYSTEM_JOBS)})."
        )


def _cited(*bugs: str) -> str:
    return f"known issue{'s' if bugs[1:] else ''} {', '.join(bugs)}"
