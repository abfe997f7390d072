"""What the drains in a history cost one task group, while Nomad behaved as documented."""

import math
from collections.abc import Iterator
from functools import cached_property

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline
from drainproof.judging import availability
from drainproof.model import drainer, serving
from drainproof.nomad.api import shapes
from drainproof.rehearse.times import Times


class Cost:
    def __init__(
        self, timeline: Timeline, job: shapes.Job, group: shapes.Group, lives: list[Life], times: Times
    ) -> None:
        self._downtime = times.downtime
        self.timeline, self.job, self.group, self.lives = timeline, job, group, lives
        end = timeline.end.at
        self.since = timeline.drains[0].start.at if timeline.drains else end
        self.drained = [life for life in lives if life.drained]
        self.live_before = self.live_at(self.since)
        self.ran, self.served = availability.levels(lives, self.since, end, end)
        serves = job.Type in serving.JOB_TYPES and self.served.first
        self.outage = self.served.longest_gap if serves else 0.0
        self.stays_down = bool(self.outage and not self.served.last)

    @property
    def is_open_ended(self) -> bool:
        """Its outage does not end, or lasts for a downtime that nobody has given."""
        return self.stays_down or bool(self.down_with and self._downtime is None)

    @cached_property
    def is_touched(self) -> bool:
        """A drain met it, or made room for other work by preempting it."""
        return any(
            (life.stopped and life.stopped.at > self.since)
            or (self.drains_of(life) and life.state_at(self.since))
            for life in self.lives
        )

    def live_at(self, moment: float) -> int:
        return sum(bool((state := life.state_at(moment)) and state.live) for life in self.lives)

    def drains_of(self, life: Life) -> list[DrainSpan]:
        return self.timeline.drains_between(life.placed.node_id, *life.span())

    def node_of(self, life: Life) -> str:
        return self.timeline.node_name(life.placed.node_id)

    def forced_by(self, life: Life) -> DrainSpan | None:
        marked_at = life.drained.at if life.drained else -math.inf
        return next((drain for drain in self.drains_of(life) if drain.forced_from() <= marked_at), None)

    @cached_property
    def down_with(self) -> DrainSpan | None:
        """The first drain whose node had to come back before any of it could run."""
        drains = (drain for life in self.drained for drain in self.drains_of(life)) if self.outage else ()
        return next((drain for drain in drains if not self.live_at(self._back_at(drain))), None)

    @cached_property
    def shortfall(self) -> tuple[DrainSpan, int] | None:
        """The first drain after which it had fewer allocations, just before the node came back."""
        stops = (life.stopped.at for life in self.lives if life.stopped and self.job.Type == "service")
        for stopped_at in sorted(stops):
            for drain in self.timeline.drains_during(stopped_at - self.timeline.allow(5), stopped_at):
                before = min(self.live_at(drain.start.at), self.group.Count)
                if (missing := before - self.live_at(self._back_at(drain))) > 0:
                    return drain, missing
        return None

    def _back_at(self, drain: DrainSpan) -> float:
        later = self.timeline.node_during(drain.node_id, drain.start.at, math.inf)
        return next((state.at for state in later if state.open), self.timeline.end.at)

    def overstays(self) -> Iterator[tuple[Life, DrainSpan]]:
        """Each allocation that was still there when a drain reached its deadline, or that it waits for."""
        for life in drainer.awaited(self.lives):
            for drain in self.drains_of(life):
                held = drain.end is None or (drain.deadline_reached and not drain.spec.force)
                if held and (not life.ended or life.ended.at > (drain.spec.deadline_at or math.inf)):
                    yield life, drain

    def left_without_plugin(self) -> Iterator[tuple[Life, DrainSpan]]:
        """Force and a deadline stop a node's CSI plugins at once with their users."""
        if any(volume.Type == "csi" for volume in self.group.Volumes.values()):
            for life in self.drained:
                for drain in self.drains_of(life):
                    plugins = (
                        other for other in self.timeline.lives_in(drain) if other.job and other.job.plugin
                    )
                    stops_plugin = not drain.spec.ignore_system or any(other.drained for other in plugins)
                    if stops_plugin and life.span()[1] > drain.forced_from():
                        yield life, drain
