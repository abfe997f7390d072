"""What a node's drain is waiting for, and whether the node is safe to power off."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from drainproof.errors import Inconclusive
from drainproof.history.records import JobKey
from drainproof.judging.known_issues import KnownIssue
from drainproof.live import paced, stuck
from drainproof.live.holders import Answer, Holder, command, length, on_allocation, stop_command
from drainproof.live.situation import Situation
from drainproof.nomad import purges
from drainproof.nomad.survey import Resident, Survey, in_parallel
from drainproof.support import places

POLICY = places.FIXTURES / "policies" / "live.hcl"

_REACHING_THE_CLIENT = 4.0
_UNKNOWN_STOP = 60.0  # twice the default max_kill_timeout
_BEFORE_POSTSTOP = 30.0


def ask(survey: Survey, node_id: str, issues: Sequence[KnownIssue]) -> Answer:
    # The node comes first: once it is closed, the list that follows can miss no new allocation.
    if not (node := survey.node(node_id)):
        raise Inconclusive(f"Nomad no longer knows the node {node_id[:8]}, nor what runs on it")
    here = Situation(survey, issues, node, survey.residents(node_id), survey.now())
    waiting = [resident for resident in here.residents if _runs(here, resident)]
    busy = any(not r.job.goes_last and not r.state.ended for r in waiting)
    forgotten, doubts = _forgotten(here, look=bool(node.drain) and not busy)

    holders = [*_waiting(here, waiting), *doubts]
    holders += filter(None, (_deleted(here, resident) for resident in forgotten))
    held = {holder.allocation.id for holder in holders if holder.allocation}
    holders += _volumes(here, [r for r in (*here.residents, *forgotten) if r.state.id not in held])
    holders += filter(None, in_parallel(lambda r: _disk(here, r), filter(_leaves_a_disk, here.residents)))
    if node.drain:
        awaited = [r for r in (*here.residents, *forgotten) if not r.job.goes_last]
        holders[:0] = filter(None, [stuck.overdue(here) if busy else stuck.emptied(here, awaited)])
    elif node.eligible:
        holders.insert(0, Holder("eligible", "it is open to new work", release=here.drain_command()))
    if lacks := survey.blind_spots():
        cause = f"the token may not see every namespace: it lacks {'; '.join(lacks)}. See {POLICY}"
        holders.append(Holder("hidden", cause, weight="doubt"))
    return Answer(node, _state(here), holders)


def _state(here: Situation) -> str:
    node, last = here.node, here.node.last_drain
    status = f"is {node.status} and " * (node.status != "ready")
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
    """Whether a drain has yet to stop it, or its tasks have yet to end. Its status can run ahead of them."""
    state = resident.state
    if not state.ended:
        return not _is_spared(here, resident)
    just_ended = here.now < state.modified_at + _BEFORE_POSTSTOP
    active = {"running", "pending"} if just_ended or state.status == "lost" else {"running"}
    if not any(task.state in active for task in state.tasks.values()):
        return False
    return here.node.status != "ready" or not here.survey.client_has_dropped(state)


def _is_spared(here: Situation, resident: Resident) -> bool:
    """By ignore-system. A drain that is over no longer gives its terms, but has marked all that it stops."""
    node, state = here.node, resident.state
    if resident.job.type != "system" or state.marked or not state.live:
        return False
    if node.drain:
        return node.drain.ignore_system
    drained = node.last_drain and node.last_drain.status == "complete" and not node.eligible
    return bool(drained) and resident.created_at < here.drain_changed_at


def _waiting(here: Situation, residents: list[Resident]) -> list[Holder]:
    if residents and here.node.status != "ready":
        return [_out_of_reach(resident, f"the node is {here.node.status}") for resident in residents]
    stopping = [r for r in residents if r.state.marked or not r.state.live]
    slow = any(here.now > r.state.modified_at + 1 for r in stopping)
    if slow and (why := here.survey.why_unreachable(here.node.id)):
        return [replace(_out_of_reach(resident, why), weight="certain") for resident in residents]
    holders, services = [], defaultdict[JobKey, list[Resident]](list)
    for resident in residents:
        if holder := _stopping(here, resident) if resident in stopping else _unmarked(here, resident):
            holders.append(holder)
        else:
            services[resident.state.job_key].append(resident)
    found = in_parallel(lambda waiting: list(paced.holders(here, waiting)), services.values())
    holders = [holder for some in found for holder in some] + holders
    return sorted(holders, key=lambda holder: holder.reason == "system-waits")


def _out_of_reach(resident: Resident, why: str) -> Holder:
    cause = f"its client cannot be reached ({why}), so its tasks may still run"
    ends = "That ends when the client is back"
    return Holder("client-unreachable", cause, resident.state, ends, weight="doubt")


def _unmarked(here: Situation, resident: Resident) -> Holder | None:
    """None for a service, whose group has to be asked."""
    state = resident.state
    if not here.node.drain:
        return Holder("not-draining", "no drain is stopping it", state, release=here.drain_command())
    if resident.job.goes_last:
        what = "a CSI plugin" if resident.job.plugin else "a system job"
        cause = f"the drain stops {what} after all other work has ended"
        return Holder("system-waits", cause, state, release=stop_command(state))
    if resident.job.type != "service":
        cause = f"the drain lets {resident.job.type} work finish"
        return Holder("batch", cause, state, here.at_the_deadline, stop_command(state))
    return None


def _stopping(here: Situation, resident: Resident) -> Holder:
    state, group = resident.state, resident.job.groups.get(resident.state.group)
    if state.live:
        return Holder("stopping", "it is marked for migration, and the scheduler has yet to stop it", state)
    left = [name for name, task in state.tasks.items() if task.state != "dead"]
    said = ", ".join(f"task {name}: {resident.task_events.get(name, 'pending')}" for name in left)
    cause = f"Nomad calls it {state.status}, but it has not ended" if state.ended else "it was told to stop"
    cause += f", and its client reports {said}" * bool(said)
    kill = on_allocation("signal", state, "-s", "SIGKILL")
    if not group or any(name in group.tasks and group.tasks[name].hook == "poststop" for name in left):
        return Holder("stopping", cause, state, "Nothing limits how long its poststop task runs", kill)
    told_at = [task.killing_at - group.shutdown_delay for task in state.tasks.values() if task.killing_at]
    ends_at = min(told_at, default=state.modified_at) + group.longest_stop
    return Holder("stopping", cause, state, f"It is killed {here.within(ends_at)}", kill)


def _forgotten(here: Situation, *, look: bool) -> tuple[list[Resident], list[Holder]]:
    """Allocations that were deleted, each with the latest time of its stop; and purges that left no trace."""
    recent = {purge.job: purge.at for purge in purges.recent(here.survey)}
    if not (recent or look):
        return [], []
    replay = purges.replay(here.survey, here.node.id)
    forgotten = []
    for resident in replay.residents(here.survey, {resident.state.id for resident in here.residents}):
        state = resident.state
        stopped_at = (
            state.modified_at if state.ended else max(state.modified_at, recent.get(state.job_key, 0))
        )
        forgotten.append(replace(resident, state=structs.replace(state, modified_at=stopped_at)))
    doubts = []
    for (namespace, job), at in recent.items():
        longest = replay.longest_stop((namespace, job))
        until = at + _REACHING_THE_CLIENT + (_UNKNOWN_STOP if longest is None else longest)
        if here.now < until and not replay.holds_all_of((namespace, job)):
            cause = f"{namespace}/{job} was just purged, and Nomad no longer knows whether it ran here"
            doubts.append(
                Holder("stopping", cause, ends=f"Its tasks end {here.within(until)}", weight="doubt")
            )
    return forgotten, doubts


def _deleted(here: Situation, resident: Resident) -> Holder | None:
    state, group = resident.state, resident.job.groups.get(resident.state.group)
    until = state.modified_at + _REACHING_THE_CLIENT + (group.longest_stop if group else _UNKNOWN_STOP)
    if state.ended or here.now > until:
        return None
    cause = "Nomad deleted it before it had ended, and will not hear when it does"
    return Holder("stopping", cause, state, f"It is killed {here.within(until)}")


def _volumes(here: Situation, residents: list[Resident]) -> Iterator[Holder]:
    volumes = list({(volume, r.state.namespace): None for r in residents for volume in r.volumes})
    claims = in_parallel(lambda volume: here.survey.claimants(*volume), volumes)
    for (volume, namespace), claimants in zip(volumes, claims, strict=True):
        for state in (resident.state for resident in residents if resident.state.id in claimants):
            detach = command("volume", "detach", f"-namespace={namespace}", volume, here.node.id)
            ends = "That ends when the plugin has unmounted and detached it" * (not state.live)
            cause = f"it still claims the CSI volume {volume}"
            yield Holder("volume", cause, state, ends, stop_command(state) if state.live else detach)


def _leaves_a_disk(resident: Resident) -> bool:
    group = resident.job.groups.get(resident.state.group)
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
    release = f"{stop_command(new.state)}, which gives up the data"
    return Holder(
        "disk-copying", cause, old.state, "That ends when the replacement's tasks are set up", release
    )
