"""Causes in the scheduler and the deployment watcher."""

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Deployment, Fault, JobKey, NodeState
from drainproof.judging.causes.base import Case, cause


@cause
def room_came_after_the_stop(case: Case) -> bool:
    """The plan that stopped it could place nothing: the replacement's node was closed or full then."""
    if len(case.lives) != 2:
        return False
    timeline, (old, new) = case.timeline, case.lives
    if not (old.marked and old.stopped and old.stopped.at < new.placed.at):
        return False
    node, since = new.placed.node_id, old.marked.at
    states = timeline.node_during(node, since, new.placed.at)
    closed = not timeline.node_at(node, since) or not all(state.open for state in states)
    changes = timeline.between(Allocation, since, new.placed.at)
    return closed or any(state.node_id == node and not state.live for state in changes)


@cause
def reopened_while_dying(case: Case) -> bool:
    """The drained allocation's own node was made eligible before its task had ended."""
    for life in case.suspects:
        if life.drained and life.stopped:
            until = life.ended.at if life.ended else case.timeline.end.at
            if any(
                state.open for state in case.timeline.node_during(life.placed.node_id, life.stopped.at, until)
            ):
                return True
    return False


@cause
def stopped_on_a_reopened_node(case: Case) -> bool:
    """The scheduler acted on its mark only after the node had reopened, and nothing reopened it again."""
    for life in case.lives:
        if life.drained and life.stopped:
            states = case.timeline.node_during(life.placed.node_id, life.stopped.at, case.timeline.end.at)
            if all(state.open for state in states):
                return True
    return False


@cause
def drained_batch_replaced(case: Case) -> bool:
    """A later allocation has the name of batch work that a drain stopped."""
    drained = {
        life.placed.name: life.drained.at
        for life in case.suspects
        if life.drained and life.job_type == "batch"
    }
    return any(life.placed.at > drained.get(life.placed.name, float("inf")) for life in case.suspects)


@cause
def replaced_on_the_same_node(case: Case) -> bool:
    lives = case.timeline.lives
    return any(
        (old := lives.get(new.placed.previous_id or "")) and old.placed.node_id == new.placed.node_id
        for new in case.suspects
    )


@cause
def node_change_not_evaluated(case: Case) -> bool:
    """Nothing at all happened to a system job on a node after that node reopened or went down."""
    timeline = case.timeline
    for life in case.suspects:
        states = timeline.nodes.get(life.placed.node_id, [])
        if life.job_type == "system" and (change := _last_change(states)) and change.at > life.placed.at:
            later = timeline.between(Allocation, change.at, timeline.end.at)
            touched = any(
                (a.job_key, a.node_id) == (life.placed.job_key, change.id) and a.status != "complete"
                for a in later
            )
            if not touched and (change.open if life.drained else change.status == "down"):
                return True
    return False


def _last_change(states: list[NodeState]) -> NodeState | None:
    pairs = zip(states[::-1], states[-2::-1], strict=False)
    return next((new for new, old in pairs if (new.open, new.status) != (old.open, old.status)), None)


def _latest_deployments(case: Case, status: str) -> dict[JobKey, Deployment]:
    """Of the jobs whose latest one has that status."""
    deployments = sorted(case.timeline.all(Deployment), key=lambda deployment: deployment.job_version)
    latest = {(deployment.namespace, deployment.job_id): deployment for deployment in deployments}
    return {job: deployment for job, deployment in latest.items() if deployment.status == status}


def _canaries(case: Case) -> tuple[list[Life], list[Life]]:
    """The drained canaries and the live ones, of the jobs whose deployment is still running."""
    running = _latest_deployments(case, "running")
    lives = case.timeline.lives.values()
    canaries = [life for life in lives if life.placed.canary and life.placed.job_key in running]
    return [life for life in canaries if life.drained], [life for life in canaries if life.last.live]


@cause
def drained_canaries_still_counted(case: Case) -> bool:
    """Canaries were drained before they were healthy, and some of them, but not all, were replaced."""
    drained, live = _canaries(case)
    unhealthy = [life for life in drained if life.drained and not life.drained.healthy]
    return 0 < len(live) < len(unhealthy)


@cause
def healthy_canary_counted_twice(case: Case) -> bool:
    """A canary was healthy when it was drained, and every drained one has a healthy successor."""
    drained, live = _canaries(case)
    replaced = len(live) >= len(drained) and all(life.last.healthy for life in live)
    return replaced and any(life.last.healthy for life in drained)


@cause
def canaries_await_promotion(case: Case) -> bool:
    """While a deployment has canaries to promote, the scheduler places nothing else that is missing."""
    drained, live = _canaries(case)
    jobs = {life.placed.job_key for life in drained + live}  # older histories have no other sign of it
    jobs |= {job for job, deployment in _latest_deployments(case, "running").items() if deployment.unpromoted}
    return any(life.placed.job_key in jobs for life in case.suspects)


@cause
def deployment_has_failed(case: Case) -> bool:
    """Nor does it while the job's latest deployment is a failed one."""
    failed = _latest_deployments(case, "failed")
    return any(life.placed.job_key in failed for life in case.lives)


def _rerun_after_collection(case: Case) -> Allocation | None:
    """The second placement, if a collection came between the first run's end and it."""
    if len(case.lives) == 2 and (ended := case.lives[0].ended):
        placed = case.lives[1].placed
        if any(fault.name == "gc" for fault in case.timeline.between(Fault, ended.at, placed.at)):
            return placed
    return None


@cause
def collected_then_node_changed(case: Case) -> bool:
    """The record of the finished work was collected, and then a node's reopening had its job evaluated."""
    placed = _rerun_after_collection(case)
    recent = case.timeline.between(NodeState, placed.at - case.timeline.allow(2), placed.at) if placed else []
    return any(state.open for state in recent)


@cause
def collected_then_drained(case: Case) -> bool:
    """The record of the finished work was collected, and then a drain had its job evaluated."""
    placed = _rerun_after_collection(case)
    marks = (life.drained for life in case.timeline.lives_of(placed.job_key)) if placed else ()
    return any(placed and mark and 0 <= placed.at - mark.at < case.timeline.allow(2) for mark in marks)


@cause
def placed_beside_a_dying_task(case: Case) -> bool:
    """Another job's allocation was placed on a node between an allocation's stop and its end there."""
    timeline = case.timeline
    return any(
        new is timeline.lives[new.id].placed
        and new.node_id == old.placed.node_id
        and new.job_key != old.placed.job_key
        for old in case.suspects
        if old.stopped and old.ended
        for new in timeline.between(Allocation, old.stopped.at, old.ended.at)
    )


@cause
def replaced_beside_a_canary(case: Case) -> bool:
    """An allocation of the old version was placed on a node that only the canary's version suits."""
    _, live = _canaries(case)
    nodes = {life.placed.node_id for life in live}
    return any(
        life.placed.previous_id and life.placed.node_id in nodes for life in case.suspects if life not in live
    )


@cause
def poststart_task_placed(case: Case) -> bool:
    return any(
        life.placed.previous_id
        and any(spec.hook == "poststart" for group in life.groups for spec in group.tasks.values())
        for life in case.suspects
    )


@cause
def failed_after_reconnecting(case: Case) -> bool:
    """The failed allocation had been `unknown`, and nothing has taken its place."""
    replaced = {life.placed.previous_id for life in case.suspects}
    return any(
        life.lost and life.last.status == "failed" and life.placed.id not in replaced
        for life in case.suspects
    )


@cause
def drained_work_not_counted(case: Case) -> bool:
    """A later plan than the one that stopped it filled its slot, as if it had never been there."""
    if len(case.lives) != 2:
        return False
    old, new = case.lives
    return bool(old.drained and old.stopped and old.stopped.at < new.placed.at and not new.placed.previous_id)


@cause
def stop_rejected_beside_a_failure(case: Case) -> bool:
    """The plan for its mark did not stop it, while a neighbour of its job had failed and was waiting."""
    if not (case.lives and (mark := case.lives[0].drained)):
        return False
    old, lives = case.lives[0], case.timeline.lives_of(mark.job_key)
    replaced = (new.placed.at for new in lives if new.placed.previous_id == mark.id)
    planned_at = min([mark.at + case.timeline.allow(1), *replaced])
    if old.stopped and old.stopped.at <= planned_at:
        return False
    states = (life.state_at(planned_at) for life in lives if life.placed.node_id == mark.node_id)
    return any(state and (state.desired, state.status) == ("run", "failed") for state in states)
