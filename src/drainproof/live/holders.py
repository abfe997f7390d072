"""The answer to `why`: what keeps a node from being safe to power off."""

import shlex
from dataclasses import dataclass
from typing import Literal, NamedTuple

from drainproof.history.records import Allocation, NodeState
from drainproof.support import places

Reason = Literal[
    "no-room", "unhealthy-replacement", "paced", "batch", "stopping", "system-waits", "volume",
    "disk-copying", "client-unreachable", "known-issue", "stuck", "not-draining", "eligible", "hidden",
]  # fmt: skip
# A doubt may or may not be work that still runs. A remark holds up the drain, but endangers nothing.
Weight = Literal["certain", "doubt", "remark"]

VERSION = 1
POLICY = places.FIXTURES / "policies" / "live.hcl"


class Release(NamedTuple):
    """A way out, for when waiting is none."""

    command: str
    cost: str


@dataclass(frozen=True)
class Holder:
    reason: Reason
    cause: str
    allocation: Allocation | None = None
    ends: str = ""  # when it will by itself
    release: Release | None = None
    weight: Weight = "certain"

    @property
    def message(self) -> str:
        parts = [self.cause, self.ends]
        if self.release:
            parts += f"If you release it, {self.release.cost}", f"To release it: {self.release.command}"
        return ". ".join(part.rstrip(".") for part in parts if part)

    @property
    def line(self) -> str:
        a = self.allocation
        who = a and f" {f'{a.namespace}/' if a.namespace != 'default' else ''}{a.name} ({a.id[:8]})"
        return f"{self.reason}{who or ''}: {self.message}"


@dataclass(frozen=True)
class Answer:
    node: NodeState
    state: str  # of its drain, in words
    holders: list[Holder]

    @property
    def safe(self) -> bool | None:
        """None if that cannot be told."""
        weights = {holder.weight for holder in self.holders}
        return False if "certain" in weights else None if "doubt" in weights else True

    def lines(self) -> list[str]:
        verdict = {True: "Safe", False: "Not safe", None: "Cannot tell whether it is safe"}[self.safe]
        headline = f"{self.node.name} ({self.node.id[:8]}) {self.state}. {verdict} to power off."
        return [headline, *(f"  {holder.line}" for holder in self.holders)]

    def as_json(self) -> dict[str, object]:
        holders = [
            {
                "allocation": a and a.id,
                "namespace": a and a.namespace,
                "job": a and a.job_id,
                "group": a and a.group,
                "reason": holder.reason,
                "message": holder.message,
            }
            for holder in self.holders
            for a in [holder.allocation]
        ]
        safe = bool(self.safe)
        return {"version": VERSION, "node": self.node.name, "safe_to_power_off": safe, "holders": holders}


def command(*words: str) -> str:
    return shlex.join(["nomad", *words])


def stopping_by_hand(allocation: Allocation, cost: str) -> Release:
    return Release(
        command("alloc", "stop", f"-namespace={allocation.namespace}", "-detach", allocation.id), cost
    )


def out_of_reach(why: str, allocation: Allocation | None = None) -> Holder:
    cause = f"its client cannot be reached ({why}), so its tasks may still run"
    ends = "That ends when the client is back. Until then, only the machine's own processes can tell"
    return Holder("client-unreachable", cause, allocation, ends, weight="doubt")


def hidden(what: str, lacks: list[str]) -> Holder:
    cause = f"the token may not see {what}: it lacks {'; '.join(lacks)}. See {POLICY}"
    return Holder("hidden", cause, weight="doubt")


def length(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
