"""One drain of one node, from the event that began it to the one that ended it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from drainproof.history.records import DrainSpec, NodeState


@dataclass
class DrainSpan:
    updates: list[NodeState] = field(default_factory=list)  # the first began it; each changed its terms
    end: NodeState | None = None

    @property
    def start(self) -> NodeState:
        return self.updates[0]

    @property
    def node_id(self) -> str:
        return self.start.id

    @property
    def cancelled(self) -> bool:
        """It ended without completing, by request or because the node was purged."""
        return self.end is not None and not self.completed

    @property
    def completed(self) -> bool:
        return bool(self.end and self.end.last_drain and self.end.last_drain.status == "complete")

    @property
    def deadline_reached(self) -> bool:
        return bool(self.end and self.completed and self.end.deadline_reached)

    @property
    def ended_at(self) -> float:
        return self.end.at if self.end else float("inf")

    @property
    def spec(self) -> DrainSpec:
        """Its latest terms."""
        return self.updates[-1].drain or DrainSpec()

    def terms(self) -> list[tuple[NodeState, DrainSpec, float]]:
        """Each of its terms, with the event that set them and the moment until which they held."""
        untils = [update.at for update in self.updates[1:]] + [self.ended_at]
        return [
            (update, update.drain or DrainSpec(), until)
            for update, until in zip(self.updates, untils, strict=True)
        ]

    def forced_from(self, skew: float = 0.0) -> float:
        """The first moment at which a deadline or force may have lifted the drain's restraint."""
        moments = ((due_at(update), until) for update, _, until in self.terms())
        return min((due - skew for due, until in moments if due - skew <= until), default=float("inf"))


def due_at(update: NodeState) -> float:
    """When the terms that this event set run out."""
    if update.drain and update.drain.force:
        return update.at
    return (update.drain and update.drain.deadline_at) or float("inf")


def find(states: Iterable[NodeState]) -> list[DrainSpan]:
    spans: list[DrainSpan] = []
    running: dict[str, DrainSpan] = {}
    for state in states:
        span = running.get(state.id)
        if state.drain is None or state.status == "purged":
            if span:
                running.pop(state.id).end = state
        elif span is None:
            running[state.id] = DrainSpan([state])
            spans.append(running[state.id])
        elif state.drain != span.spec:
            span.updates.append(state)
    return spans
