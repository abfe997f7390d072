from collections import defaultdict
from collections.abc import Callable, Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Deployment, Record
from drainproof.history.timeline import Timeline
from drainproof.judging.rules import slots
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule
from drainproof.model import scheduler
from drainproof.model.timers import SOON

Fault = tuple[str, str, list[Life]]  # its trait, its words, and the other allocations that show it


@rule(
    "placed-for-a-reason",
    "an allocation is placed only to fill a gap, so none is replaced twice and no group outgrows its count",
    traits={
        "fault": ("replaced-twice", "not-gone", "unlinked", "too-many", "same-name", "node-down", "version"),
        "job_type": JOB_TYPES,
    },
)
def placed_for_a_reason(timeline: Timeline) -> Iterator[Observation]:
    """Canaries have a count of their own, and an allocation whose client is disconnected counts for none."""
    for lives in slots.groups(timeline):
        counts = {
            canary: slots.Count((x for x in lives if x.placed.canary == canary), _counts_as(canary))
            for canary in (False, True)
        }
        earlier: dict[object, list[Life]] = defaultdict(list)  # by what they replace, and by name
        for life in lives:
            placed = life.placed
            if not placed.found:
                fault = (
                    _replaces_wrongly(timeline, life, earlier[placed.previous_id])
                    or _is_one_too_many(timeline, life, lives, counts[placed.canary])
                    or _has_a_namesake(life, earlier[placed.name])
                    or _is_unlinked(timeline, life)
                    or _is_on_a_dead_node(timeline, life)
                    or _has_the_wrong_version(timeline, life)
                )
                yield _violation(timeline, life, *fault) if fault else HELD
            for key in filter(None, (placed.previous_id, placed.name)):
                earlier[key] = [*_beside(earlier[key], placed), life]


def _counts_as(canary: bool) -> Callable[[Allocation], bool]:
    return lambda state: scheduler.holds_a_slot(state) and (state.canary or not canary)


def _violation(timeline: Timeline, life: Life, fault: str, words: str, others: list[Life]) -> Violation:
    placed = life.placed
    evidence: list[Record | None] = [*(other.state_at(placed.at) for other in others[:3]), placed]
    return Violation(
        f"{timeline.label(placed.id)} was placed on {timeline.node_name(placed.node_id)} {words}",
        evidence,
        {"fault": fault, "job_type": life.job_type},
        lives=[*others[:1], life],
        at=placed.at,
    )


def _beside(lives: list[Life], placed: Allocation) -> list[Life]:
    """Those that held a slot from their placement until after that one's."""
    until = placed.at + slots.TOGETHER
    return [
        life
        for life in lives
        if life.placed.at <= placed.at
        and all(scheduler.holds_a_slot(s) for s in life.states if s.at <= until)
    ]


def _replaces_wrongly(timeline: Timeline, life: Life, rivals: list[Life]) -> Fault | None:
    if not (old := timeline.lives.get(life.placed.previous_id or "")):
        return None
    label = timeline.label(old.placed.id)
    if rivals := _beside(rivals, life.placed):
        return "replaced-twice", f"to replace {label}, which already had a replacement", [old, *rivals]
    if _beside([old], life.placed):
        return "not-gone", f"to replace {label}, which was not told to stop", [old]
    return None


def _is_one_too_many(timeline: Timeline, life: Life, lives: list[Life], count: slots.Count) -> Fault | None:
    placed = life.placed
    jobs = slots.jobs_behind(timeline, life, placed)
    allowed = max(scheduler.wants(job, placed.group) for job in jobs)
    specs = [job.groups[placed.group] for job in jobs if placed.group in job.groups]
    if placed.canary and allowed and not scheduler.on_every_node(life.job):
        allowed = max(spec.canaries if spec.essence else len(lives) for spec in specs)
    if (live := count.once_settled(placed.at)) <= allowed:
        return None
    others = [other for other in _beside(lives, placed) if other is not life]
    what = "canaries" if placed.canary else "allocations"
    return "too-many", f"as one of {live} live {what}, where its job asked for {allowed}", others


def _has_a_namesake(life: Life, namesakes: list[Life]) -> Fault | None:
    """Updates can leave two with one index, and Nomad mends that only later."""
    unchanged = len({job.version for job in life.job_states if job.at <= life.placed.at}) == 1
    if unchanged and life.job_states[0].version == 0 and (others := _beside(namesakes, life.placed)):
        return "same-name", "while another of that name was live", others
    return None


def _is_unlinked(timeline: Timeline, life: Life) -> Fault | None:
    """The plan that moves a service's allocation names it in its replacement, which then waits for it."""
    placed = life.placed
    if placed.previous_id or placed.canary or life.job_type != "service":
        return None
    for state in timeline.between(Allocation, placed.at - 1e-6, placed.at):
        old = timeline.lives[state.id]
        moved = state is old.stopped and state.marked and "migrated" in state.why_stopped and not state.canary
        if moved and (state.job_key, state.name) == (placed.job_key, placed.name):
            return "unlinked", f"in place of {timeline.label(state.id)}, but does not name that", [old]
    return None


def _is_on_a_dead_node(timeline: Timeline, life: Life) -> Fault | None:
    placed = life.placed
    states = timeline.node_during(placed.node_id, placed.at - timeline.allow(SOON), placed.at)
    if states and all(state.status in ("down", "disconnected") for state in states):
        return "node-down", f"while that was {states[-1].status}", []
    return None


def _has_the_wrong_version(timeline: Timeline, life: Life) -> Fault | None:
    """It runs the current one, unless it stands in for an old allocation while canaries await promotion."""
    placed, jobs = life.placed, slots.jobs_behind(timeline, life, life.placed)
    job, version = jobs[-1], placed.job_version
    if version is None or not placed.evaluation_id or not placed.live or life.last.follow_up_id:
        return None
    known = (other.groups.get(placed.group) for other in life.job_states)
    if not any(spec and spec.canaries for spec in known):
        if version < min(job.version for job in jobs):
            return "version", f"with version {version} of its job, which was at version {job.version}", []
    elif old := timeline.lives.get(placed.previous_id or ""):
        deployments = [d for d in timeline.between(Deployment, 0, placed.at) if d.job_key == placed.job_key]
        untried = bool(deployments) and deployments[-1].unpromoted and deployments[-1].job_version == version
        was = scheduler.may_run_under(old.last, life.job_states)
        differs = was and all(scheduler.cannot_update_in_place(before, job, placed.group) for before in was)
        tried_here = (spec := job.groups.get(placed.group)) and spec.canaries
        if untried and differs and tried_here and deployments[-1].status == "running" and not placed.canary:
            return "version", f"with version {version} of its job, which had yet to be promoted", [old]
    return None
