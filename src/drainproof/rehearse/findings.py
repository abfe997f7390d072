"""What a group's own settings cost it, and what would mend that. Each remedy is tried in a test."""

import math
import shlex
from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct

from drainproof.budgets import Budget
from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.names import job_name
from drainproof.model import drainer
from drainproof.nomad.api import shapes
from drainproof.nomad.api.decode import seconds
from drainproof.nomad.scheduling.room import Work
from drainproof.rehearse import state
from drainproof.rehearse.costs import Cost
from drainproof.rehearse.luck import Squeeze
from drainproof.support.durations import in_words

Name = Literal[
    "outage", "budget", "unplaceable", "holds-drain", "disk-lost", "volume-stranded", "batch-cut-short",
    "no-shutdown-delay",
]  # fmt: skip
NAMES: tuple[str, ...] = get_args(Name)
ADVICE = "no-shutdown-delay"
NOT_MODELLED = "not-modelled"  # no finding, but a budgets file can accept it like one

_MORE_ROOM = "Add a node that suits it, free room on one, or loosen what rules the others out."


class Finding(Struct, frozen=True):
    name: Name
    message: str  # its cause, and then what would mend it


def of(cost: Cost, no_room: str, budget: Budget) -> Iterator[Finding]:
    """`no_room` is why the scheduler could not place it, in its own words."""
    outage = math.inf if cost.is_open_ended else cost.outage
    if outage and budget.breach(0, outage):
        limit = f" It is over the limit: {budget}." if budget.source else ""
        yield Finding("outage", f"Nothing of it serves {_how_long(cost)}: {_why_down(cost)}{limit}")
    if cost.served.fewest < budget.min_available:
        what = f"Only {cost.served.fewest} of it serve(s) at one point, and {budget}"
        yield Finding("budget", f"{what}. {_to_keep(cost, budget)}")
    if cost.shortfall:
        drain, missing = cost.shortfall
        what = f"{missing} of its {cost.group.Count} had no node while {drain.start.name} was out"
        yield Finding("unplaceable", f"{what}{f': {no_room}' if no_room else ''}. {_MORE_ROOM}")
    for life, drain in cost.overstays():
        # Batch work that a deadline stops has a finding of its own.
        if cost.job.Type == "service" or drain.end is None:
            until = "until the deadline" if drain.end else "for ever"
            why = _why_held(cost, life, drain)
            yield Finding("holds-drain", f"It keeps {drain.start.name} draining {until}: {why}")
            break
    if lost := next(_lost_disks(cost), None):
        yield Finding("disk-lost", lost)
    for life, drain in cost.left_without_plugin():
        what = f"{_forcer(drain).capitalize()} stops the CSI plugin on {cost.node_of(life)} together with it"
        mend = (
            f"{_unforced(drain).capitalize()}, or spare a plugin that is a system job with --ignore-system."
        )
        yield Finding("volume-stranded", f"{what}, so its volume may stay mounted and claimed there. {mend}")
        break
    if cost.job.Type in ("batch", "sysbatch") and cost.drained:
        yield Finding("batch-cut-short", _cut_short(cost, cost.drained[0]))


def never_placed(count: int, why: str) -> Finding:
    return Finding(
        "unplaceable",
        f"{count} of it had no node even before the drain{f': {why}' if why else ''}. {_MORE_ROOM}",
    )


def by_luck(group: shapes.Group, squeeze: Squeeze, budget: Budget) -> Iterator[Finding]:
    """What did not happen in the twin, but would with other placements."""
    cause = f"if the scheduler puts other work on the {squeeze.suited} node(s) that suit it"
    what = f"{squeeze.missing} of its {group.Count} may have no node {_while(squeeze)}"
    yield Finding("unplaceable", f"{what}, {cause}. {_MORE_ROOM}")
    left = max(group.Count - squeeze.missing, 0)
    if not left and budget.breach(0, math.inf):
        yield Finding("outage", f"Nothing of it may serve {_while(squeeze)}, {cause}.")
    if left < budget.min_available:
        yield Finding("budget", f"Only {left} of it may serve {_while(squeeze)}, {cause}, and {budget}.")


def of_next_run(squeeze: Squeeze) -> Finding:
    why = "the other nodes that suit it may be full" if squeeze.suited else "no other node suits it"
    return Finding("unplaceable", f"A run that is due {_while(squeeze)} has no node: {why}. {_MORE_ROOM}")


def advice(group: shapes.Group) -> Iterator[Finding]:
    """A delay counts only at the level of the service: the group's, or the task's."""
    undelayed = [task for task in group.Tasks if task.Services and not task.ShutdownDelay]
    places = ["the group"] if group.Services and not group.ShutdownDelay else []
    places += [f"the task {task.Name}" for task in undelayed]
    if places:
        yield Finding(
            "no-shutdown-delay",
            "It stops as soon as it leaves discovery, so callers that cache its address will fail. "
            f"Set shutdown_delay on {' and '.join(places)} to as long as they cache it.",
        )


def _while(squeeze: Squeeze) -> str:
    names = " and ".join(node.Name for node in squeeze.out)
    return f"while {names} {'are' if squeeze.out[1:] else 'is'} out" if names else "even before the drain"


def _allowing(cost: Cost, name: Name) -> str:
    return shlex.join(["--allow", f"{job_name(cost.job.key)}:{name}"])


def _forcer(drain: DrainSpan) -> str:
    return "force" if drain.spec.force else "the deadline"


def _unforced(drain: DrainSpan) -> str:
    return "drain without force" if drain.spec.force else "allow a longer deadline"


def _how_long(cost: Cost) -> str:
    if cost.down_with:
        known = "" if cost.is_open_ended else f"for {in_words(cost.outage)}, "
        return f"{known}until {cost.down_with.start.name} is back"
    return "from then on" if cost.stays_down else f"for {in_words(cost.outage)}"


def _why_down(cost: Cost) -> str:
    group = cost.group
    if not cost.drained:
        return "more important work preempted it. Add room, or raise its priority."
    if cost.job.on_every_node:
        return "it is a system job, and runs on no node that stays. Let it run on another node too."
    if cost.down_with:
        return "no other node can take it. Give it one."
    if group.Count == 1 and state.is_kept_by(group):
        return (
            "its only allocation has to stop before the replacement starts. It keeps state, so a second copy "
            f"is no cure. Choose a quiet time, and accept it with {_allowing(cost, 'outage')}."
        )
    if group.Count > 1 and cost.served.first < cost.live_before:
        return f"only {cost.served.first} of its {group.Count} served even before. Mend the others first."
    causes, changes = zip(*_lapses(cost), strict=True)
    *first, last = changes
    mend = f"{', '.join(first)} and {last}" if first else last
    return f"{causes[0]}. {'If it keeps no state of its own' if group.Count == 1 else 'To mend it'}, {mend}."


def _to_keep(cost: Cost, budget: Budget) -> str:
    group, least = cost.group, budget.min_available
    if cost.served.first < min(cost.live_before, least + 1):
        return f"Only {cost.served.first} served even before. Mend the others first."
    if cost.job.on_every_node:
        return "Drain fewer of its nodes at once, or lower the budget."
    if group.Count <= least:
        return "A drain stops an allocation before its replacement starts, so its count must exceed that."
    if group.Migrate and group.Migrate.MaxParallel > group.Count - least:
        return f"Lower migrate's max_parallel to {group.Count - least}."
    if not cost.drained:
        return "More important work preempted it. Add room, or raise its priority."
    cause, change = _lapses(cost)[0]
    return f"That is because {cause}. To mend it, {change}."


def _lapses(cost: Cost) -> list[tuple[str, str]]:
    """All that lets a service's last allocation go too soon, each with its mend."""
    group, count, found = cost.group, max(cost.group.Count, 2), []
    if group.Count == 1:
        nodes = " (with three nodes that suit it)" if Work.of(cost.job, group).needs_own_node else ""
        found.append(
            ("its only allocation has to stop before the replacement starts", f"set count = 2{nodes}")
        )
    if drain := next(filter(None, map(cost.forced_by, cost.drained)), None):
        found.append((f"{_forcer(drain)} stops all that is left of it at once", _unforced(drain)))
    if (migrate := group.Migrate) and migrate.MaxParallel >= count:
        cause = f"migrate's max_parallel = {migrate.MaxParallel} lets all {count} move at once"
        found.append((cause, f"lower migrate's max_parallel to {count - 1}"))
    if migrate and migrate.HealthCheck != "checks" and group.has_checks:
        cause = "the next one goes before a replacement's checks pass"
        found.append((cause, 'set migrate\'s health_check to "checks"'))
    if not found or any(life.last.healthy is False and not life.placed.found for life in cost.lives):
        cause = "a replacement that is not healthy by its healthy_deadline lets the next one go"
        found.append((cause, "raise migrate's healthy_deadline above its start and min_healthy_time"))
    return found


def _why_held(cost: Cost, life: Life, drain: DrainSpan) -> str:
    group, migrate, due = cost.group, cost.group.Migrate, drain.spec.deadline_at or math.inf
    if drainer.lets_finish(life.job):
        return "batch work may run for as long as it likes. Give the drain a deadline."
    if not (migrate and migrate.MaxParallel):
        return "with migrate's max_parallel = 0, nothing moves. Set it to 1."
    if life.marked and life.marked.at < due:
        return "it is still in its shutdown_delay or kill_timeout. Allow a longer deadline."
    if cost.live_at(min(due, cost.timeline.end.at)) < group.Count:
        return f"one of its allocations has no node, so the next may not move. {_MORE_ROOM}"
    here = sum(drain in cost.drains_of(other) for other in cost.lives)
    return (
        f"its {here} allocation(s) there move {migrate.MaxParallel} at a time, and each replacement has to "
        f"start and be healthy for {in_words(seconds(migrate.MinHealthyTime))}. Allow a longer deadline."
    )


def _lost_disks(cost: Cost) -> Iterator[str]:
    disk = cost.group.EphemeralDisk
    for life in cost.drained if cost.job.Type == "service" else ():
        node = cost.node_of(life)
        later = [other for other in cost.lives if other.placed.name == life.placed.name]
        moved = any(o.placed.at > life.placed.at and o.placed.node_id != life.placed.node_id for o in later)
        if moved and (where := next(state.on_its_node(cost.group), None)):
            yield (
                f"What it wrote to {where} stays behind on {node}, and its replacement starts without that. "
                "Move the data to a CSI volume. If the nodes share it already, say so with "
                f"{_allowing(cost, 'disk-lost')}."
            )
        if disk.Sticky and not disk.Migrate:
            yield f"Its sticky disk stays behind on {node}. Set migrate = true in its ephemeral_disk."
        elif disk.Migrate and not any(other.placed.previous_id == life.placed.id for other in later):
            yield (
                f"Its disk stays behind on {node}: Nomad copies a disk only to a replacement that it "
                f"can place as the old allocation stops. {_MORE_ROOM}"
            )


def _cut_short(cost: Cost, life: Life) -> str:
    node, drain = cost.node_of(life), cost.forced_by(life)
    again = any(o.placed.name == life.placed.name and o.placed.at > life.placed.at for o in cost.lives)
    fate = "it starts again from the beginning" if again else "it is not run again"
    if drain and drain.spec.force:
        return f"Force stops it on {node}, and {fate}. Drain without force, and let it finish."
    return (
        f"Unless it finishes first, it keeps {node} draining until the deadline stops it, and {fate}. "
        "Say with --batch-time how long it needs, and allow a deadline that is longer."
    )
