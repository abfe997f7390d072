"""What a node's drain is waiting for, and whether the node is safe to power off."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from drainproof.errors import Inconclusive
from drainproof.history.records import JobKey
from drainproof.judging.known_issues import KnownIssue
from drainproof.live import paced, stuck, volumes
from drainproof.live.deleted import Deleted
from drainproof.live.holders import Answer, Holder, hidden, length, out_of_reach, stopping_by_hand
from drainproof.live.situation import Situation
from drainproof.model import drainer, stopping
from drainproof.nomad.visiting import purges
from drainproof.nomad.visiting.survey import Resident, Survey, in_parallel

_A_DRAIN_COSTS = "the node's work moves, and a service with one allocation is down meanwhile"


class Inquiry:
    """May be asked again and again, and forgets nothing that Nomad deletes meanwhile."""

    def __init__(
        self, survey: Survey, issues: Sequence[KnownIssue], longest_stop: float = purges.KEPT
    ) -> None:
        self._survey, self._issues = survey, issues
        self._deleted = defaultdict[str, Deleted](lambda: Deleted(longest_stop))

    def ask(self, node_id: str) -> Answer:
        survey, deleted = self._survey, self._deleted[node_id]
        # The node comes first: once it is closed, the list that follows can miss no new allocation.
        if not (machine := survey.machine(node_id)):
            raise Inconclusive(f"Nomad no longer knows the node {node_id[:8]}, nor what runs on it")
        here = Situation(survey, self._issues, machine, survey.residents(node_id), survey.now())
        waiting = [resident for resident in here.residents if _runs(here, resident)]
        busy = any(drainer.waits_for(r.job, r.state) for r in waiting)
        lacks = survey.blind_spots()
        thorough = not (busy or lacks)  # otherwise it is not safe, whatever else there is
        deleted.compare(here)
        if thorough:
            deleted.search(here)

        holders = [*_waiting(here, waiting), *deleted.holders(here)]
        held = {holder.allocation.id for holder in holders if holder.allocation}
        claims = volumes.holders(here, deleted, thorough=thorough)
        holders += [holder for holder in claims if not (holder.allocation and holder.allocation.id in held)]
        holders += filter(None, in_parallel(lambda r: _disk(here, r), filter(_leaves_a_disk, here.residents)))
        if here.node.status != "ready" and not (waiting or _left_empty(here)):
            holders.append(out_of_reach(f"the node is {here.node.status}"))
        if here.node.drain:
            awaited = [r for r in (*here.residents, *deleted.residents) if not drainer.goes_last(r.job)]
            holders[:0] = filter(None, [stuck.overdue(here) if busy else stuck.emptied(here, awaited)])
        elif here.node.eligible:
            holders.insert(
                0, Holder("eligible", "it is open to new work", release=here.draining(_A_DRAIN_COSTS))
            )
        if lacks:
            holders.append(hidden("every namespace", lacks))
        return Answer(here.node, _state(here), holders)


def _left_empty(here: Situation) -> bool:
    """Whether its client saw a drain through before it went. An empty list proves nothing once it is lost."""
    ended_at = here.drained_at
    return bool(ended_at and ended_at <= here.machine.status_changed_at and not here.node.deadline_reached)


def _state(here: Situation) -> str:
    node, last = here.node, here.node.last_drain
    status = f"is {node.status} and " if node.status != "ready" else ""
    if node.drain:
        left = (node.drain.deadline_at or 0) - here.now
        terms = f"its deadline in {length(left)}" if left > 0 else "its deadline past"
        terms = "force" if node.drain.force else terms if node.drain.deadline_at else "no deadline"
        return f"{status}has been draining for {length(here.now - here.drain_began_at)}, with {terms}"
    if last and not node.eligible:
        ago = length(here.now - last.updated_at)
        return f"{status}is not draining: Nomad called its last drain {last.status} {ago} ago"
    return f"{status}is not draining"


def _runs(here: Situation, resident: Resident) -> bool:
    """Whether a drain has yet to stop it, or its tasks have yet to end."""
    if not resident.state.ended:
        return not _is_spared(here, resident)
    if not resident.may_run(here.now):
        return False
    return here.node.status != "ready" or not here.survey.client_has_dropped(resident.state)


def _is_spared(here: Situation, resident: Resident) -> bool:
    """By ignore-system. A drain that is over no longer gives its terms, but has marked all that it stops."""
    node, state = here.node, resident.state
    if not (drainer.may_ignore(resident.job) and drainer.has_yet_to_move(state)):
        return False
    if node.drain:
        return node.drain.ignore_system
    return resident.created_at < (here.drained_at or 0)


def _waiting(here: Situation, residents: list[Resident]) -> list[Holder]:
    if residents and here.node.status != "ready":
        return [out_of_reach(f"the node is {here.node.status}", resident.state) for resident in residents]
    told = [r for r in residents if not drainer.has_yet_to_move(r.state)]
    slow = any(here.now > r.state.modified_at + 1 for r in told)
    if slow and (why := here.survey.why_unreachable(here.node.id)):
        return [replace(out_of_reach(why, resident.state), weight="certain") for resident in residents]
    holders, services = [], defaultdict[JobKey, list[Resident]](list)
    for resident in residents:
        if holder := _stopping(here, resident) if resident in told else _unmarked(here, resident):
            holders.append(holder)
        else:
            services[resident.state.job_key].append(resident)
    found = in_parallel(lambda waiting: list(paced.holders(here, waiting)), services.values())
    holders = [holder for some in found for holder in some] + holders
    return sorted(holders, key=lambda holder: holder.reason == "system-waits")


def _unmarked(here: Situation, resident: Resident) -> Holder | None:
    """None for a service, whose group has to be asked."""
    state = resident.state
    if not here.node.drain:
        return Holder("not-draining", "no drain is stopping it", state, release=here.draining(_A_DRAIN_COSTS))
    if drainer.goes_last(resident.job):
        what = "a CSI plugin" if resident.job.plugin else "a system job"
        cause = f"the drain stops {what} after all other work has ended"
        return Holder("system-waits", cause, state)
    if drainer.lets_finish(resident.job):
        cause = f"the drain lets {resident.job.type} work finish"
        unbounded = here.deadline_at is None or stuck.overdue(here)
        release = stopping_by_hand(state, "its run is cut short") if unbounded else None
        return Holder("batch", cause, state, here.at_the_deadline, release)
    return None


def _stopping(here: Situation, resident: Resident) -> Holder:
    """SIGKILL is no way out: Nomad restarts a poststop task, and any task during its group's delay."""
    state, group = resident.state, resident.group
    if state.live:
        return Holder("stopping", "it is marked for migration, and the scheduler has yet to stop it", state)
    left = [name for name, task in state.tasks.items() if task.state != "dead"]
    said = ", ".join(f"task {name}: {resident.task_events.get(name, 'pending')}" for name in left)
    cause = f"Nomad calls it {state.status}, but it has not ended" if state.ended else "it was told to stop"
    cause += f", and its client reports {said}" if said else ""
    if not group or any(stopping.runs_afterwards(group.tasks.get(name)) for name in left):
        return Holder("stopping", cause, state, "Nothing limits how long its poststop task runs")
    told_at = [task.killing_at - group.shutdown_delay for task in state.tasks.values() if task.killing_at]
    ends_at = min(told_at, default=state.modified_at) + stopping.longest(group)
    return Holder("stopping", cause, state, f"It is killed {here.within(ends_at)}")


def _leaves_a_disk(resident: Resident) -> bool:
    group = resident.group
    return bool(resident.next_id and group and group.migrates_disk and resident.state.ended)


def _disk(here: Situation, old: Resident) -> Holder | None:
    """A client sets up no task until the copy is over."""
    new = here.survey.resident(old.next_id, old.state.namespace)
    if not (new and new.state.live and new.state.status == "pending" and new.state.node_id != here.node.id):
        return None
    if any(task.set_up_at or task.started_at or task.restarts for task in new.state.tasks.values()):
        return None
    cause = (
        f"its replacement {new.state.id[:8]}, on the node {new.state.node_id[:8]}, has yet to copy its disk"
    )
    return Holder("disk-copying", cause, old.state, "That ends when the replacement's tasks are set up")
