"""What the drains in a history cost each task group, while Nomad behaved as documented.

These go by the history alone, so they can be asked of a real drain as well as of a rehearsed one.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal, get_args

from msgspec import Struct

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import GroupSpec, JobKey
from drainproof.history.timeline import Timeline
from drainproof.judging import availability
from drainproof.support.durations import in_words

Name = Literal["outage", "unplaceable", "holds-drain", "disk-lost", "batch-cut-short", "no-shutdown-delay"]
NAMES: tuple[str, ...] = get_args(Name)
ADVICE = "no-shutdown-delay"

MORE_ROOM = "Add a node that suits it, free room on one, or loosen what rules the others out."


class Finding(Struct, frozen=True):
    name: Name
    message: str  # its cause, and then what would mend it


class Cost:
    """To one group."""

    def __init__(self, timeline: Timeline, lives: list[Life], no_room: str = "") -> None:
        self._timeline, self._lives, self._no_room = timeline, lives, no_room
        self._type = lives[0].job_type
        self._spec = next(iter(lives[0].groups), GroupSpec(count=0))
        self._since = timeline.drains[0].start.at if timeline.drains else timeline.end.at
        self.drained = [life for life in lives if life.drained]
        self.running_before = self._live_at(self._since)
        ran, served = availability.levels(lives, self._since, timeline.end.at, timeline.end.at)
        self.fewest_running = ran.fewest
        self.outage = served.longest_gap if self._type == "service" and self.running_before else 0.0

    @cached_property
    def is_touched(self) -> bool:
        """A drain met it, or made room for other work by preempting it."""
        return any(
            (life.stopped and life.stopped.at > self._since)
            or (self._drains_of(life) and life.state_at(self._since))
            for life in self._lives
        )

    @cached_property
    def stays_down(self) -> bool:
        return bool(self.outage and not self._live_at(self._timeline.end.at))

    def findings(self, max_outage: float = 0.0) -> Iterator[Finding]:
        if self.outage > max_outage or self.stays_down:
            how_long = "from then on" if self.stays_down else f"for {in_words(self.outage)}"
            yield Finding("outage", f"Nothing of it runs {how_long}: {self._why_down()}")
        if shortfall := self._shortfall:
            drain, missing = shortfall
            why = f": {self._no_room}" if self._no_room else ""
            what = f"{missing} of its {self._spec.count} had no node while {drain.start.name} was out"
            yield Finding("unplaceable", f"{what}{why}. {MORE_ROOM}")
        if held := next(self._holds(), None):
            yield Finding("holds-drain", held)
        if lost := next(self._lost_disks(), None):
            yield Finding("disk-lost", lost)
        if self._type in ("batch", "sysbatch") and self.drained:
            yield Finding("batch-cut-short", self._cut_short(self.drained[0]))

    def _live_at(self, moment: float) -> int:
        return sum(bool((state := life.state_at(moment)) and state.live) for life in self._lives)

    def _drains_of(self, life: Life) -> list[DrainSpan]:
        return self._timeline.drains_between(life.placed.node_id, *life.span())

    @cached_property
    def _shortfall(self) -> tuple[DrainSpan, int] | None:
        """The first drain after which it had fewer allocations, just before the node came back."""
        timeline = self._timeline
        stops = (life.stopped.at for life in self._lives if life.stopped and self._type == "service")
        for stopped_at in sorted(stops):
            for drain in timeline.drains_during(stopped_at - timeline.allow(5), stopped_at):
                later = timeline.node_during(drain.node_id, drain.start.at, math.inf)
                back_at = next((state.at for state in later if state.open), timeline.end.at)
                before = min(self._live_at(drain.start.at), self._spec.count)
                if (missing := before - self._live_at(back_at)) > 0:
                    return drain, missing
        return None

    def _why_down(self) -> str:
        spec, forced = (
            self._spec,
            [(life, drain) for life in self.drained if (drain := self._forced_by(life))],
        )
        if not self.drained:
            return "more important work preempted it. Add room, or raise its priority."
        if spec.count == 1 and self._shortfall:
            return "no other node can take its only allocation. Give it one, and set count = 2 or more."
        if spec.count == 1:
            return "its only allocation has to stop before the replacement starts. Set count = 2 or more."
        if forced and forced[0][1].spec.force:
            return (
                "force stops its allocations all at once. Drain without it, or spread them over more nodes."
            )
        if forced:
            return "the deadline stops the rest of its allocations at once. Mend what holds the drain."
        if (spec.max_parallel or 0) >= spec.count:
            return (
                f"migrate's max_parallel = {spec.max_parallel} lets all {spec.count} move at once. Lower it."
            )
        return (
            "a replacement that is not up by its healthy_deadline lets the next one go. Raise that deadline."
        )

    def _forced_by(self, life: Life) -> DrainSpan | None:
        marked_at = life.drained.at if life.drained else -math.inf
        return next((drain for drain in self._drains_of(life) if drain.forced_from() <= marked_at), None)

    def _holds(self) -> Iterator[str]:
        for life in self._lives:
            for drain in self._drains_of(life):
                due = drain.spec.deadline_at or math.inf
                held = drain.end is None or (drain.deadline_reached and not drain.spec.force)
                stayed = not life.ended or life.ended.at > due
                # Batch work that a deadline stops has a finding of its own.
                if held and stayed and not life.goes_last and (self._type == "service" or drain.end is None):
                    until = "until the deadline" if drain.end else "for ever"
                    yield f"It keeps {drain.start.name} draining {until}: {self._why_held(life, drain, due)}"

    def _why_held(self, life: Life, drain: DrainSpan, due: float) -> str:
        spec = self._spec
        if self._type != "service":
            return "batch work may run for as long as it likes. Give the drain a deadline."
        if life.marked and life.marked.at < due:
            return "it is still stopping. Shorten shutdown_delay or kill_timeout, or extend the deadline."
        if not spec.max_parallel:
            return "with migrate's max_parallel = 0, nothing moves. Set it to 1 or more."
        if self._live_at(min(due, self._timeline.end.at)) < spec.count:
            return f"one of its allocations has no node, so the next may not move. {MORE_ROOM}"
        here = sum(drain in self._drains_of(other) for other in self._lives)
        return (
            f"its {here} allocations there move {spec.max_parallel} at a time, and each replacement has to "
            f"start and be healthy for {in_words(spec.min_healthy_time)}. "
            "Raise migrate's max_parallel, lower its min_healthy_time, or allow a longer deadline."
        )

    def _lost_disks(self) -> Iterator[str]:
        followed = {life.placed.previous_id for life in self._lives}
        for life in self.drained if self._type == "service" else ():
            node = self._timeline.node_name(life.placed.node_id)
            if self._spec.sticky_disk and not self._spec.migrates_disk:
                yield f"Its sticky disk stays behind on {node}. Set migrate = true in its ephemeral_disk."
            elif self._spec.migrates_disk and life.placed.id not in followed:
                yield (
                    f"Its disk stays behind on {node}: Nomad copies a disk only to a replacement that it "
                    f"can place as the old allocation stops. {MORE_ROOM}"
                )

    def _cut_short(self, life: Life) -> str:
        node, drain = self._timeline.node_name(life.placed.node_id), self._forced_by(life)
        again = any(
            other.placed.name == life.placed.name and other.placed.at > life.placed.at
            for other in self._lives
        )
        fate = "it starts again from the beginning" if again else "it is not run again"
        if drain and drain.spec.force:
            return f"Force stops it on {node}, and {fate}. Drain without force, or let it finish first."
        return (
            f"Unless it finishes first, it keeps {node} draining until the deadline stops it, and {fate}. "
            "Allow a longer deadline, or say with --batch-time how long it needs."
        )


def costs(
    timeline: Timeline, no_room: Mapping[tuple[JobKey, str], str] = {}
) -> dict[tuple[JobKey, str], Cost]:
    groups: dict[tuple[JobKey, str], list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        groups[life.placed.job_key, life.placed.group].append(life)
    return {key: Cost(timeline, lives, no_room.get(key, "")) for key, lives in groups.items()}
