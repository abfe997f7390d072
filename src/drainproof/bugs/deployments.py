"""Bugs of a drain during a deployment."""

import math

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, fails, then, within
from drainproof.bugs.scene import AT_ONCE, Scene
from drainproof.history.lives import Life
from drainproof.history.records import Deployment, Fault, JobKey, JobState


@Bug("25726", "Draining a node with more unhealthy canaries than max_parallel leaves their deployment stuck.",
     breaks("work-returns", short_of="canaries", after="drain")
     + fails("deployment-survives-drained-canaries"),
     shown_by="test_deployments.py::test_a_drain_of_canaries_that_are_not_yet_healthy", link="pull/25726",
     fixed="1.8.13 1.9.9 1.10.1", red="1.9.7", green="1.11.3")  # fmt: skip
def drained_canaries_still_counted(scene: Scene) -> bool:
    """Canaries were drained before they were healthy, and some of them, but not all, were replaced."""
    drained, live = _canaries(scene)
    unhealthy = [life for life in drained if life.drained and not life.drained.healthy]
    return 0 < len(live) < len(unhealthy)


# The count of healthy canaries includes the stopped one, and must equal the number that the job asks for.
@Bug("drained-healthy-canary",
     "If a drain moves a canary that was already healthy, auto_promote never promotes its deployment.",
     fails("healthy-canaries-are-promoted"),
     shown_by="test_deployments.py::test_a_drain_of_canaries_of_which_one_is_healthy",
     red="1.11.3")  # fmt: skip
def healthy_canary_counted_twice(scene: Scene) -> bool:
    """A canary was healthy when it was drained, and every drained one has a healthy successor."""
    drained, live = _canaries(scene)
    replaced = len(live) >= len(drained) and all(life.last.healthy for life in live)
    return replaced and any(life.last.healthy for life in drained)


# requiresCanaries wants an allocation that is still to be updated, and one that is migrating does not count.
@Bug("canary-drained-with-the-old-version", "If one plan drains a canary and all of the old version, no new "
     "canary is placed until the job's next evaluation.",
     within("the-next-evaluation", breaks("work-returns", short_of="canaries", after="drain"))
     + then("canary-stays-a-canary"),
     shown_by="test_deployments.py::test_a_canary_comes_back_although_the_old_version_is_drained_with_it",
     red="1.11.3")  # fmt: skip
def nothing_old_stayed(scene: Scene) -> bool:
    """The plan that stopped a drained canary also stopped the last of its group's other allocations."""
    for stop in filter(None, (life.stopped for life in _canaries(scene)[0])):
        group = (life for life in scene.timeline.lives_of(stop.job_key) if life.placed.group == stop.group)
        old = [life for life in group if not life.placed.canary and life.placed.index < stop.index]
        gone = [(life.stopped or life.ended) for life in old]
        if gone and max(end.index if end else math.inf for end in gone) == stop.index:
            return True
    return False


# cancelUnneededCanaries stops a migrating canary of the running deployment even once it has been promoted.
@Bug("promoted-canary-unlinked", "If a promoted canary is moved before its deployment ends, its "
     "replacement does not wait for it, and does not get its disk.",
     breaks("placed-for-a-reason", fault="unlinked") + breaks("replacement-waits", link="none")
     + breaks("disk-follows", fault="missing", link="none") + then("promoted-canary-hands-over"),
     shown_by="test_deployments.py::test_a_promoted_canary_hands_over_like_any_other_allocation",
     red="1.11.3")  # fmt: skip
def promoted_while_its_deployment_ran(scene: Scene) -> bool:
    """It had been a canary, and its deployment was still running when it was stopped to migrate."""
    old = scene.lives[0] if scene.lives else None
    if not (old and old.job and old.placed.canary and old.marked and old.stopped and not old.stopped.canary):
        return False
    deployments = scene.timeline.between(Deployment, old.job.at, old.stopped.at)
    own = [d for d in deployments if (d.job_key, d.job_version) == (old.job.job_key, old.job.version)]
    return bool(own) and own[-1].status in ("running", "paused")


# updateJobStabilityImpl writes the deployment's version of the job back as the current one.
@Bug("success-undoes-an-update", "If a deployment is found successful after its job has changed again, the "
     "job goes back to that deployment's version.",
     breaks("states-add-up", fault="job-went-back"),
     shown_by="test_job_changes.py::test_a_system_job_keeps_an_update_while_its_only_node_drains",
     red="1.11.3")  # fmt: skip
def older_deployment_succeeded(scene: Scene) -> bool:
    """The write that took the job back also marked the deployment of that version as successful."""
    job = scene.shown(JobState)[-1]
    return any(
        (d.index, d.job_key, d.job_version, d.status) == (job.index, job.job_key, job.version, "successful")
        for d in scene.timeline.all(Deployment)
    )


@Bug("17652",
     "While a canary tries another datacenter, replacements of the old version are placed there too.",
     fails("old-version-keeps-its-datacenter"),
     shown_by="test_job_changes.py::test_drained_work_stays_in_its_datacenter_while_a_canary_tries_another",
     link="pull/17652", fixed="1.4.11 1.5.7 1.6.0", red="1.5.6", green="1.6.3")  # fmt: skip
def replaced_beside_a_canary(scene: Scene) -> bool:
    """An allocation of the old version was placed on a node that only the canary's version suits."""
    _, live = _canaries(scene)
    nodes = {life.placed.node_id for life in live}
    return any(
        life.placed.previous_id and life.placed.node_id in nodes
        for life in scene.suspects
        if life not in live
    )


# downgradedJobForPlacement finds the old version by its deployment. That is collected once no allocation
# belongs to it, and one that a drain has moved belongs to none.
@Bug("unpromoted-version-placed", "Once a job's last good deployment has been collected, a drain replaces "
     "its work with the version whose canaries await promotion.",
     breaks("placed-for-a-reason", fault="version") + then("old-version-stays-until-promotion"),
     shown_by="test_deployments.py::test_work_that_has_moved_before_keeps_its_version_beside_a_canary",
     red="1.11.3")  # fmt: skip
def old_deployment_collected(scene: Scene) -> bool:
    """A collection came while no live allocation of the job belonged to a deployment."""
    if len(scene.lives) != 2:
        return False
    new, timeline = scene.lives[1].placed, scene.timeline
    lives = [life for life in timeline.lives_of(new.job_key) if not life.placed.canary]
    for fault in timeline.between(Fault, lives[0].placed.at, new.at):
        states = filter(None, (life.state_at(fault.at + timeline.allow(AT_ONCE)) for life in lives))
        if fault.name == "gc" and not any(state.live and state.in_deployment for state in states):
            return True
    return False


# computePlacements keeps the old version's deployment id for all that it places afterwards.
@Bug("canary-joins-the-old-deployment", "A canary that is placed together with drained work of the old "
     "version joins the old deployment, so the running one places another.",
     breaks("placed-for-a-reason", fault="too-many"), racy=True)  # fmt: skip
def canary_placed_with_old_work(scene: Scene) -> bool:
    """It is a canary too many, and an earlier one of its group came in one plan with such a replacement."""
    new = scene.lives[-1].placed
    placed = [life.placed for life in scene.timeline.lives_of(new.job_key)]
    plans = {other.index for other in placed if other.previous_id and not other.canary}
    canaries = (other for other in placed if other.canary and other.group == new.group)
    return new.canary and any(other.index in plans and other.at < new.at for other in canaries)


@Bug("8671", "While a canary awaits promotion, drained work that had no room is not placed when room comes.",
     breaks("work-returns", job_type="service") + fails("returns-beside-a-canary"),
     shown_by="test_work_returns.py::test_work_returns_while_a_canary_awaits_promotion", link="issues/8671",
     red="1.11.3")  # fmt: skip
def canaries_await_promotion(scene: Scene) -> bool:
    """While a deployment has canaries to promote, the scheduler places nothing else that is missing."""
    drained, live = _canaries(scene)
    if scene.has("short_of", "canaries"):  # it places those only while there is an old version to replace
        job = scene.shown(JobState)[-1]
        others = (life.last for life in scene.timeline.lives_of(job.job_key) if not life.placed.canary)
        return not any(state.live and state.job_version != job.version for state in others)
    jobs = {life.placed.job_key for life in drained + live}  # older histories have no other sign of it
    jobs |= {
        job for job, deployment in _latest_deployments(scene, "running").items() if deployment.unpromoted
    }
    return any(life.placed.job_key in jobs for life in scene.suspects)


# As with 8671, deploymentPlaceReady is false, and placeAllocs then leaves out what is merely missing.
@Bug("failed-deployment-places-nothing",
     "After a deployment has failed, drained work that had no room is not placed when room comes.",
     breaks("work-returns", job_type="service") + then("returns-after-a-failed-deployment"),
     shown_by="test_work_returns.py::test_work_returns_after_a_failed_deployment", red="1.11.3")  # fmt: skip
def deployment_has_failed(scene: Scene) -> bool:
    """Its job's latest deployment is a failed one."""
    failed = _latest_deployments(scene, "failed")
    return any(life.placed.job_key in failed for life in scene.lives)


def _latest_deployments(scene: Scene, status: str) -> dict[JobKey, Deployment]:
    """Of the jobs whose latest one has that status."""
    deployments = sorted(scene.timeline.all(Deployment), key=lambda deployment: deployment.job_version)
    latest = {(deployment.namespace, deployment.job_id): deployment for deployment in deployments}
    return {job: deployment for job, deployment in latest.items() if deployment.status == status}


def _canaries(scene: Scene) -> tuple[list[Life], list[Life]]:
    """The drained canaries and the live ones, of the jobs whose deployment is still running."""
    running = _latest_deployments(scene, "running")
    jobs = scene.shown(JobState)
    lives = scene.timeline.lives_of(jobs[0].job_key) if jobs else scene.timeline.lives.values()
    canaries = [life for life in lives if life.placed.canary and life.placed.job_key in running]
    return [life for life in canaries if life.drained], [life for life in canaries if life.last.live]
