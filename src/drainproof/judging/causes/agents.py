"""Causes in an agent's own work: its heartbeats, its tasks and their disks, its shutdown, and its crashes."""

from itertools import pairwise

from drainproof.history import actions
from drainproof.history.records import AgentNote, Disk, Fault
from drainproof.judging.causes.base import Case, cause

_SHUTTING_DOWN = "shutting down"  # the message of a client's own drain
_JUST_BEFORE = 2.0


def _around_the_panic(case: Case) -> tuple[float, float]:
    """A panic has no time of its own. It has that of the last line in the log, and came before the end."""
    logged_at = min((note.at for note in case.finding.evidence if isinstance(note, AgentNote)), default=0)
    return logged_at - case.timeline.allow(_JUST_BEFORE), case.timeline.end.at


@cause
def job_just_purged(case: Case) -> bool:
    lately = case.timeline.asked(actions.Asked, *_around_the_panic(case))
    return any(isinstance(a, actions.Purge) or _has_argument(a, "-purge") for a in lately)


def _has_argument(asked: actions.Asked, word: str) -> bool:
    return isinstance(asked, actions.Cli) and any(word in argument for argument in asked.arguments)


@cause
def node_purged_while_draining(case: Case) -> bool:
    return any(drain.end and drain.end.status == "purged" for drain in case.timeline.drains)


@cause
def scheduler_just_resumed(case: Case) -> bool:
    return any(f.name == "resume-scheduler" for f in case.timeline.between(Fault, *_around_the_panic(case)))


@cause
def down_again_at_once(case: Case) -> bool:
    """A node that had come back was down again sooner than any heartbeat can be missed."""
    return any(
        (down.status, back.status, again.status) == ("down", "ready", "down") and again.at - back.at < 1
        for states in case.timeline.nodes.values()
        for (down, back), (_, again) in pairwise(pairwise(states))
    )


@cause
def services_dropped_with_the_node(case: Case) -> bool:
    """A live allocation's service was removed as its node was marked down."""
    timeline = case.timeline
    return any(
        state.status == "down"
        for life in case.suspects
        if (gone := life.deregistered) and life.last.live
        for state in timeline.node_during(life.placed.node_id, gone.at - timeline.allow(0.5), gone.at)
    )


@cause
def self_drain_not_forced(case: Case) -> bool:
    """The client asked for its own drain, and left force out of the request."""
    return any(
        (last := drain.start.last_drain)
        and last.meta.get("message") == _SHUTTING_DOWN
        and not drain.spec.force
        for drain in case.timeline.drains
    )


@cause
def left_after_five_seconds(case: Case) -> bool:
    """The client's own drain was still running, and the scenario saw it gone 5 s after it began."""
    timeline = case.timeline
    return any(
        not d.end and 4.5 < timeline.end.at - d.start.at < 5 + timeline.allow(2) for d in timeline.drains
    )


@cause
def sigpipe_during_self_drain(case: Case) -> bool:
    """From outside, or from the pipe of an executor that exits as the drain stops its task."""
    timeline = case.timeline
    sent = any(fault.detail == "SIGPIPE" for fault in timeline.all(Fault))
    stopped = any(life.stopped for drain in timeline.drains for life in timeline.lives_in(drain))
    return bool(timeline.drains) and (sent or stopped)


@cause
def failed_before_its_poststop(case: Case) -> bool:
    """The old allocation counted as failed when the replacement started, and only poststop tasks ran on."""
    if len(case.lives) != 2:
        return False
    old, new = case.lives
    if not (old.ended and old.ended.status == "failed" and new.started_at):
        return False
    specs = [old.spec_of(task.name) for task in old.tasks.values() if task.ran_after(new.started_at)]
    return old.ended.modified_at < new.started_at and all(spec and spec.hook == "poststop" for spec in specs)


@cause
def ran_out_of_time(case: Case) -> bool:
    """The client reported it complete for its max_run_duration, and only then stopped its tasks."""
    return any(life.ended and life.ended.timed_out for life in case.lives)


@cause
def stopped_while_the_servers_were_away(case: Case) -> bool:
    """The client's request to deregister the service could reach no server."""
    timeline = case.timeline
    return any(
        any(outage.scope == "servers" for outage in timeline.outages_during(task.exited_at, task.exited_at))
        for life in case.suspects
        if life.services
        for task in life.tasks.values()
        if task.exited_at
    )


@cause
def waits_for_a_collected_allocation(case: Case) -> bool:
    """A replacement was already waiting when the allocation before it was deleted, and never started."""
    lives = case.timeline.lives
    return any(
        (old := lives.get(new.placed.previous_id or ""))
        and old.last.status == "removed"
        and new.placed.at < old.last.at
        and new.last.status == "pending"
        and not new.last.tasks
        for new in case.suspects
    )


@cause
def stopped_while_a_replacement_waited(case: Case) -> bool:
    """The client that was told to stop has a replacement whose old allocation has still not ended."""
    timeline = case.timeline
    stopped = {fault.agent for fault in timeline.all(Fault) if fault.name == "stop"}
    return any(
        (old := timeline.lives.get(new.placed.previous_id or "")) and not (old.ended or new.started_at)
        for new in case.suspects
        if timeline.node_name(new.placed.node_id) in stopped
    )


@cause
def stopped_before_its_client_saw_it(case: Case) -> bool:
    """The replacement was told to stop before its client reported anything, and ran only poststop tasks."""
    return any(
        not new.stopped.tasks
        and all(
            (spec := new.spec_of(t.name)) and spec.hook == "poststop"
            for t in new.tasks.values()
            if t.started_at
        )
        for new in case.lives[1:]
        if new.stopped
    )


@cause
def old_client_had_left(case: Case) -> bool:
    """The new allocation's client lost its connection for the copy, and the old one's had been stopped."""
    notes = (note for note in case.finding.evidence if isinstance(note, AgentNote))
    return any(
        "error getting snapshot" in note.text
        and "/snapshot" in note.text  # only a failed connection names the URL
        and case.timeline.client_was_out(old.placed.node_id, note.at, note.at)
        for note in notes
        for old in case.lives[:1]
    )


@cause
def absolute_link_refused(case: Case) -> bool:
    """The old disk has a link, and the new allocation's client refused the copy for one."""
    links = (
        e.mode.startswith("L")
        for d in case.finding.evidence
        if isinstance(d, Disk)
        for e in d.entries.values()
    )
    notes = (note.text for note in case.finding.evidence if isinstance(note, AgentNote))
    return any(links) and any("symlink that escapes" in text for text in notes)


@cause
def registered_after_the_end(case: Case) -> bool:
    """A restart was asked for, and a service was registered, after the allocation had ended."""
    timeline = case.timeline
    return any(
        isinstance(asked, actions.RestartAllocation) or _has_argument(asked, "restart")
        for life in case.suspects
        if life.ended
        for *_, service in life.services.values()
        if service.registered
        for asked in timeline.asked(actions.Asked, life.ended.at, service.at)
    )


@cause
def delay_served_twice(case: Case) -> bool:
    """The allocation ended a whole group delay after its last task had."""
    return any(
        life.ended
        and life.last_alive_at
        and life.ended.at - life.last_alive_at > group.shutdown_delay - 1 > 0
        for life in case.suspects
        for group in life.groups
    )


@cause
def several_left_to_stop(case: Case) -> bool:
    """With the servers away, one client stopped its only allocation, and another left several running."""
    timeline = case.timeline
    if not (away := [outage.start for outage in timeline.outages if outage.scope == "servers"]):
        return False
    nodes = [timeline.lives_on(node, away[0]) for node in timeline.nodes]
    stopped = [[all(task.exited_at for task in life.tasks.values()) for life in lives] for lives in nodes]
    return [True] in stopped and any(len(ends) > 1 and not all(ends) for ends in stopped)
