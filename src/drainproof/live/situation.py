"""One look at a node, which all that explains its drain shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from drainproof.history.records import NodeState
from drainproof.judging.known_issues import KnownIssue
from drainproof.live.holders import Release, command, length
from drainproof.nomad.visiting.survey import Machine, Resident, Survey


@dataclass(frozen=True)
class Situation:
    survey: Survey
    issues: Sequence[KnownIssue]
    machine: Machine
    residents: list[Resident]
    now: float

    @property
    def node(self) -> NodeState:
        return self.machine.state

    @property
    def drained_at(self) -> float | None:
        """When a drain had told all its work to stop, if the node is closed since."""
        node = self.node
        done = node.last_drain and node.last_drain.status == "complete" and not (node.eligible or node.drain)
        return self.drain_changed_at if done else None

    @property
    def drain_began_at(self) -> float:
        """At the latest, since Nomad rounds it down."""
        return self.node.last_drain.started_at + 1 if self.node.last_drain else self.now

    @property
    def drain_changed_at(self) -> float:
        return self.node.last_drain.updated_at + 1 if self.node.last_drain else self.now

    @property
    def deadline_at(self) -> float | None:
        drain = self.node.drain
        return None if not drain else self.drain_changed_at if drain.force else drain.deadline_at

    def within(self, moment: float) -> str:
        return f"within {length(moment - self.now)}" if moment > self.now else "any moment now"

    @property
    def at_the_deadline(self) -> str:
        if self.deadline_at is None:
            return "The drain has no deadline"
        return f"The deadline stops it {self.within(self.deadline_at)}"

    def issue(self, name: str) -> KnownIssue | None:
        """That known issue, if this version may have it."""
        return next((i for i in self.issues if i.id == name and i.may_affect(self.survey.version)), None)

    def draining(self, cost: str) -> Release:
        """Starts a drain, or gives the running one again on its present terms."""
        terms = []
        if drain := self.node.drain:
            left = (drain.deadline_at or 0) - self.now
            terms = ["-ignore-system"] if drain.ignore_system else []
            if drain.force or drain.deadline_at:
                terms.append(f"-deadline={math.ceil(left)}s" if left > 0 else "-force")
            else:
                terms.append("-no-deadline")
        return Release(command("node", "drain", "-enable", "-yes", "-detach", *terms, self.node.id), cost)


def cite(issue: KnownIssue) -> str:
    return f"known issue {issue.id}: {issue.summary.rstrip('.')}"
