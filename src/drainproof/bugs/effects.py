"""What a bug can do. An effect is the failures that follow from one kind of slip, whatever its cause.

A bug owns such a failure only if its cause holds for that failure's own allocation, drain or volume.
"""

from typing import Any

# Each has a signature's keys (docs/reference/known-issues.md). Its `cause` defaults to the bug's.
Effect = list[dict[str, Any]]


def breaks(rule: str, **when: str | bool) -> Effect:
    return [{"rule": rule, "when": when}]


def fails(*promises: str, **keys: str) -> Effect:
    return [{"assertion": promise, **keys} for promise in promises]


def says(promise: str, message: str = "*", **keys: str) -> Effect:
    """The promise fails, and its `message`, or what an agent has `logged`, states the cause."""
    return [{"assertion": promise, "message": message, "cause": None, **keys}]


def then(promise: str, scenario: str = "*") -> Effect:
    """The promise fails, in a history in which a rule has found the bug."""
    return [{"assertion": promise, "scenario": scenario, "with_rule": True, "cause": None}]


def panics(function: str, message: str = "*", **keys: str) -> Effect:
    return [{"rule": "no-panic", "when": {"in": function}, "message": message, **keys}]


def only(effect: Effect, **keys: str) -> Effect:
    """With more of a signature's keys, such as a `scenario`, or a `cause` in place of the bug's own."""
    return [symptom | keys for symptom in effect]


def within(bound: str, effect: Effect) -> Effect:
    """Only as far as the question of that name in bounds.py allows."""
    return only(effect, within=bound)


def stays_draining(last_allocation: str) -> Effect:
    return within("the-drainers-next-look", breaks("drain-finishes", last_allocation=last_allocation))


def moves_on(status: str, **when: bool) -> Effect:
    """The servers give an allocation this status while its task still runs, so nothing waits for it."""
    return within(
        "its-stop",
        breaks("complete-means-stopped", allocation=status, **when)
        + breaks("replacement-waits", link="removed" if status == "removed" else "direct")
        + breaks("csi-order", fault="plugin-stopped-first", task="running"),
    )


# A twist can bring a bug about in any scenario. The cause then has to show the harm that is left at the end.
OUTLASTS_ANY_WAIT = fails("*", message="waited * s for *", scenario="*@*]")

# The drainer leaves an allocation out.
NEVER_MARKS = breaks("drain-advances", fault="not-marked")
LEAVES_RUNNING = breaks("deadline-honoured", fault="not-stopped") + breaks(
    "system-last", fault="left-running"
)

# The servers never tell an allocation to stop, though they may replace it.
NEVER_STOPS = (
    breaks("drain-advances", fault="not-stopped")
    + breaks("deadline-honoured", fault="not-stopped")
    + breaks("placed-for-a-reason", fault="not-gone")
    + breaks("replacement-waits", link="direct")
    + breaks("replacement-waits", link="indirect")
)

# Two allocations name the same one as their predecessor. On one node, only the first finds its disk.
REPLACES_TWICE = breaks("placed-for-a-reason", fault="replaced-twice") + within(
    "one-disk-for-two", breaks("disk-follows", fault="missing", link="direct")
)

# A volume's release does not wait for its task, or lacks some of its steps.
TAKES_THE_VOLUME = within("its-stop", breaks("csi-order", fault="taken-in-use"))
CUTS_A_RELEASE_SHORT = then("csi-order", "e2e/test_csi_ordering.py")
