"""One drain is enough: a volume is released before its plugin stops, and serves again on another node.

The rule `csi-order` judges the order of the calls. These scenarios add that none is missing, and that
the data arrives.
"""

import pytest

from drainproof import consistently, csi, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, profile="csi", needs=["csi"], exercises="csi-order", seconds=18)


def start_writer(plugin, volumes, on, **variables):
    job = plugin.run_writer(*volumes, on=on, **variables)
    (old,) = job.wait_healthy(on=on)
    with premise("the task has written to its volumes"):
        eventually(lambda: all(volume.read("data") == f"{old.id} opened\n" for volume in volumes))
    return job, old


def check_volumes_move(cluster, plugin, job, old, volumes, to, timeout=30):
    with promise("volume-moves"):
        (new,) = job.wait_healthy(on=to, timeout=timeout)
        for volume in volumes:
            eventually(lambda: volume.claims() == {new.id}, what="the old claim to be released")  # noqa: B023
            assert volume.attached_to() == to
    with promise("data-follows"):
        eventually(lambda: all(f"{new.id} opened" in volume.read("data") for volume in volumes))
    exited_at = cluster.life_of(old).task.noted("exit")
    for volume in volumes:
        # Once Nomad has let the old task finish in peace, keeping its data is the storage's work.
        moves = [n for n in plugin.notes() if n.volume == volume.external_id and is_a_move(n, old)]
        in_peace = exited_at and all(note.at > exited_at for note in moves)
        with premise("the CSI plugin keeps the data") if in_peace else promise("data-follows"):
            assert volume.read(f"read-by-{new.id}") == f"{old.id} opened\n{old.id} closed\n"
    return new


def is_a_move(note, old):
    return "Unpublish" in note.call or note.allocation_id not in ("", old.id)


def check_plugin_stops_last(plugin, volumes, node):
    with promise("plugin-stops"):
        plugin.node_job.wait_ended(on=node)
        assert plugin.notes("Stop", on=node)
    # Named after the rule, which says the same with the calls as evidence if the plugin stopped first.
    with promise("csi-order"):
        for volume in volumes:
            assert volume.steps(on=node) == plugin.mount_steps + plugin.release_steps


def drain_once(cluster, plugin, volume_count=1, **variables):
    source, spare = cluster.nodes
    volumes = [plugin.create_volume() for _ in range(volume_count)]
    job, old = start_writer(plugin, volumes, source, **variables)

    source.drain().wait_complete()

    check_volumes_move(cluster, plugin, job, old, volumes, spare)
    check_plugin_stops_last(plugin, volumes, source)


@pytest.mark.parametrize("layout", ["system", "service", "monolith"])
def test_one_drain_is_enough(cluster, layout):
    drain_once(cluster, csi.run_plugin(cluster, layout))


def test_the_release_of_one_volume_leaves_a_stopping_task_another(cluster):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    start_writer(plugin, [plugin.create_volume()], source)
    volumes = [plugin.create_volume()]
    job, old = start_writer(plugin, volumes, source, stop_seconds=3)

    source.drain(ignore_system=True).wait_complete()

    job.wait_ended(on=source)
    with premise("the slow task was stopping when the quick one's volume was released"):
        assert any(n.at < cluster.life_of(old).task.exited_at for n in plugin.notes("NodeUnpublishVolume"))
    job.wait_healthy(on=spare)


def test_every_kind_of_claim_is_released(cluster):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    kinds = [{"read_only": True}] if plugin.offers("single-node-reader-only") else []
    kinds += {"per_alloc": True}, {"namespace": "payments"}
    volumes = [plugin.create_volume(**kind) for kind in kinds]
    jobs = [plugin.run_writer(volume, on=source) for volume in volumes]
    for job in jobs:
        job.wait_healthy(on=source)

    source.drain(ignore_system=True).wait_complete()

    for job, volume in zip(jobs, volumes, strict=True):
        with promise("volume-moves"):
            (new,) = job.wait_healthy(on=spare, timeout=30)
            eventually(lambda: volume.claims() == {new.id}, what="the old claim to be released")  # noqa: B023
        with promise("volume-is-released"):
            assert volume.steps(on=source) == plugin.mount_steps + plugin.release_steps
    # The servers release a claim that its client could not, but only while the plugin is still there.
    with promise("client-releases-its-claims"):
        assert "postrun failed" not in source.agent.log()


@pytest.mark.nomad(clients=1, exercises="stays-closed", seconds=14)
def test_a_volume_has_one_call_at_a_time(cluster):
    (node,) = cluster.nodes
    plugin = csi.run_plugin(cluster, "monolith")
    volume = plugin.create_volume(shared=True)
    for seconds, call in enumerate(plugin.mount_steps[:2], 1):
        plugin.slow_down(call, seconds)
    node.drain(ignore_system=True).wait_complete()
    jobs = [plugin.run_writer(volume), plugin.run_writer(volume)]
    with premise("both users wait for the node"):
        eventually(lambda: all(job.blocked() for job in jobs))

    node.set_eligible(True)

    with promise("volume-is-shared"):
        for job in jobs:
            job.wait_healthy()


def test_several_volumes_on_one_node_are_all_released(cluster):
    drain_once(cluster, csi.run_plugin(cluster), volume_count=3)


@pytest.mark.nomad(seconds=22)
def test_the_plugin_outlives_a_slow_task(cluster):
    drain_once(cluster, csi.run_plugin(cluster), stop_seconds=4)


@pytest.mark.nomad(seconds=22)
def test_the_plugin_outlives_a_slow_unpublish(cluster):
    plugin = csi.run_plugin(cluster)
    plugin.slow_down("NodeUnpublishVolume", 5)
    drain_once(cluster, plugin)


def test_an_unpublish_that_fails_is_tried_again(cluster):
    plugin = csi.run_plugin(cluster)
    plugin.fail("NodeUnpublishVolume", times=1)
    drain_once(cluster, plugin)
    with premise("the first unpublish failed"):
        assert any(note.error for note in plugin.notes("NodeUnpublishVolume"))


@pytest.mark.nomad(seconds=22)
def test_the_two_step_drain_still_works(cluster):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volumes = [plugin.create_volume()]
    job, old = start_writer(plugin, volumes, source)

    source.drain(ignore_system=True).wait_complete()

    check_volumes_move(cluster, plugin, job, old, volumes, spare)
    with promise("system-jobs-stay"):
        consistently(lambda: plugin.node_job.running(on=source) and not plugin.notes("Stop"), duration=1.5)

    source.drain().wait_complete()

    check_plugin_stops_last(plugin, volumes, source)


@pytest.mark.nomad(seconds=22)
@pytest.mark.parametrize("terms", [{"deadline": 2}, {"force": True}], ids=["deadline", "force"])
def test_a_volume_is_usable_elsewhere_after_a_drain_that_cannot_wait(cluster, terms):
    """The plugin goes together with the task, so no unmount is promised. The report counts those skipped."""
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volume = plugin.create_volume()
    job, old = start_writer(plugin, [volume], source, stop_seconds=4)

    drain = source.drain(**terms).wait_complete()

    with premise("the drain was cut short"):
        assert drain.deadline_reached or not cluster.since("1.3.14", "1.4.9", "1.5.4")
    job.wait_ended(on=source)
    new = check_volumes_move(cluster, plugin, job, old, [volume], spare, timeout=20)
    before, after = cluster.lives_of([old, new])
    assert before.task.exited_at
    cluster.measure("volume unusable", after.task.started_at - before.task.exited_at)
    cluster.measure("unmounts skipped", int("NodeUnpublishVolume" not in volume.steps(on=source)), unit="")


@pytest.mark.nomad(seconds=28)
def test_the_controllers_own_node_is_drained(cluster):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster, controller_on=source)
    volumes = [plugin.create_volume()]
    job, old = start_writer(plugin, volumes, source)

    source.drain().wait_complete()

    plugin.controller_job.wait_ended(on=source)
    check_plugin_stops_last(plugin, volumes, source)
    plugin.controller_job.wait_healthy(on=spare)
    # A replacement that starts while no controller is healthy fails, and is rescheduled after 30 s.
    check_volumes_move(cluster, plugin, job, old, volumes, spare, timeout=60)


@pytest.mark.nomad(since="1.10.5", seconds=16)
def test_another_controller_takes_over_an_attach_that_the_drain_cuts_off(cluster):
    """In one drain this is a race, so the plugin gets a drain of its own, once its attach is under way."""
    source, spare = sorted(cluster.nodes, key=lambda node: node.id)  # as the servers choose one (26640)
    plugin = csi.run_plugin(cluster, "monolith")
    volumes = [plugin.create_volume()]
    job, old = start_writer(plugin, volumes, source)
    (controller,) = plugin.controller_job.running(on=source)
    plugin.slow_down("ControllerPublishVolume", 100)
    source.drain(ignore_system=True).wait_complete()
    with premise("the drained node's controller is attaching the volume for the replacement"):
        attach = eventually(lambda: plugin.notes("ControllerPublishVolume", on=spare))[0]
        assert attach.plugin_allocation_id == controller.id

    source.drain().wait_complete()

    plugin.controller_job.wait_ended(on=source)
    plugin.slow_down("ControllerPublishVolume", 0)
    with promise("attach-is-retried"):
        eventually(lambda: job.allocations(on=spare)[0].status != "pending")
        assert job.allocations(on=spare)[0].status == "running"
    check_volumes_move(cluster, plugin, job, old, volumes, spare)


@pytest.mark.nomad(clients=3)
def test_a_controller_on_an_ineligible_node_still_serves(cluster):
    source, spare, closed = cluster.nodes
    plugin = csi.run_plugin(cluster, controller_on=closed)
    closed.set_eligible(False)
    with promise("ineligible-controller-serves"):
        volumes = [plugin.create_volume()]
    job, old = start_writer(plugin, volumes, source)

    source.drain().wait_complete()

    check_volumes_move(cluster, plugin, job, old, volumes, spare)
    check_plugin_stops_last(plugin, volumes, source)


@pytest.mark.nomad(seconds=24)
@pytest.mark.parametrize("slow", ["stop_seconds", "shutdown_delay"])
def test_garbage_collection_leaves_a_stopping_task_its_volume(cluster, slow):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volumes = [plugin.create_volume()]
    job, old = start_writer(plugin, volumes, source, **{slow: 6})
    drain = source.drain()
    with premise("the task is stopping"):
        eventually(lambda: cluster.life_of(old).task.stopping_at)

    # One collection may delete the allocation, and only the next would then release its claim.
    for _ in range(2):
        cluster.collect_garbage()
        with premise("the task outlasts the collection"):
            consistently(lambda: not cluster.life_of(old).task.exited_at, duration=0.5)

    exited_at = eventually(lambda: cluster.life_of(old).task.exited_at, what="the task to exit")
    with promise("csi-order"):
        assert exited_at
        assert [note for note in plugin.notes("NodeUnpublishVolume") if note.at < exited_at] == []
    check_volumes_move(cluster, plugin, job, old, volumes, spare)
    drain.wait_complete()


def test_a_purge_leaves_a_stopping_task_its_volume(cluster):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    job, old = start_writer(plugin, [plugin.create_volume()], source, stop_seconds=5)
    other, _ = start_writer(plugin, [plugin.create_volume()], spare)
    source.drain(ignore_system=True)
    with premise("the task is stopping"):
        eventually(lambda: cluster.life_of(old).task.signalled_at)

    job.stop(purge=True)
    other.stop()  # any release has the servers look at every volume

    other.wait_ended()
    with premise("the task outlasts that release"):
        consistently(lambda: not cluster.life_of(old).task.exited_at, duration=1)
    eventually(lambda: cluster.life_of(old).task.exited_at, what="the task to exit")


@pytest.mark.nomad(seconds=24)
def test_each_step_of_a_release_is_tried_until_it_succeeds_and_the_replacement_waits_for_that(cluster):
    """The plugin is left running, so that nothing cuts the retries short."""
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volumes = [plugin.create_volume()]
    job, old = start_writer(plugin, volumes, source)
    plugin.slow_down("NodeUnstageVolume" if plugin.offers("NodeUnstageVolume") else "NodeUnpublishVolume", 2)
    for call in plugin.release_steps:
        plugin.fail(call)

    source.drain(ignore_system=True).wait_complete()

    new = check_volumes_move(cluster, plugin, job, old, volumes, spare, timeout=25)
    with promise("release-is-retried"):
        assert new.previous_id == old.id
        eventually(lambda: set(plugin.release_steps) <= set(volumes[0].steps(on=source)), timeout=15)


@pytest.mark.nomad(seconds=24)
@pytest.mark.parametrize("users_stop", ["in-turn", "together"])
def test_a_shared_volume_leaves_the_drained_node_with_its_last_user_and_stays_on_the_other(
    cluster, users_stop
):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    if users_stop == "together":
        plugin.require("ControllerUnpublishVolume")  # whose time is all that sets this case apart
    volume = plugin.create_volume(shared=True)
    users = [(source, 0), (source, 2), (spare, 0)]
    jobs = [plugin.run_writer(volume, on=node, stop_seconds=seconds) for node, seconds in users]
    for job, (node, _) in zip(jobs, users, strict=True):
        job.wait_healthy(on=node)
    if users_stop == "in-turn":
        jobs.pop(0).stop()
        eventually(lambda: len(volume.claims()) == 2)

    source.drain(ignore_system=True).wait_complete()

    with promise("shared-volume-moves"):
        running = {job.wait_healthy(on=spare)[0].id for job in jobs}
        eventually(lambda: volume.claims() == running, timeout=10)
    with promise("shared-volume-is-released"):
        eventually(
            lambda: set(volume.steps(on=source)) == {*plugin.mount_steps, *plugin.release_steps}, timeout=10
        )
        assert volume.steps(on=spare) == plugin.mount_steps


@pytest.mark.nomad(seconds=20)
def test_a_shared_volume_stays_staged_for_work_that_arrives_as_its_last_user_there_leaves(cluster):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    plugin.require("NodeStageVolume")
    volume = plugin.create_volume(shared=True)
    arriving, leaving = plugin.run_writer(volume, on=source), plugin.run_writer(volume, on=spare)
    arriving.wait_healthy(on=source)
    (left,) = leaving.wait_healthy(on=spare)
    plugin.slow_down("NodePublishVolume", 100)
    source.drain(ignore_system=True)
    with promise("shared-volume-moves"):
        eventually(lambda: len(plugin.notes("NodePublishVolume", on=spare)) > 2, what="a second publish")

    leaving.stop()

    with premise("one user exits while the volume is being published for the other"):
        eventually(lambda: cluster.life_of(left).task.exited_at)
        assert plugin.notes("NodePublishVolume", on=spare)[-1].phase == "begin"
    # Nomad may release it now, or make that wait for the publish.
    with promise("csi-order"):
        consistently(lambda: not plugin.notes("NodeUnstageVolume", on=spare), duration=3)
    plugin.slow_down("NodePublishVolume", 0)
    with promise("shared-volume-moves"):
        (new,) = arriving.wait_healthy(on=spare)
        eventually(lambda: volume.claims() == {new.id} and f"{new.id} opened" in volume.read("data"))
    with promise("csi-order"):
        assert volume.steps(on=spare) == [*plugin.mount_steps, "NodeUnpublishVolume"]


@pytest.mark.nomad(clients=1, since=["1.8.18", "1.10.6", "1.11.0"], seconds=16)
def test_a_slow_release_leaves_the_volume_to_its_next_user_on_that_node(cluster):
    """Its timing counts on a client that makes one call for a volume at a time (26832)."""
    (node,) = cluster.nodes
    plugin = csi.run_plugin(cluster, layout="monolith")
    job, other = (plugin.run_writer(plugin.create_volume(), on=node) for _ in range(2))
    (old,) = job.wait_healthy()
    other.wait_healthy()
    plugin.slow_down("NodeUnstageVolume", 1.5)  # the next user's second claim comes after 2 s

    other.stop()  # the end of its release has the servers look at every volume
    other.wait_ended()
    job.update(stop_seconds=0.1)

    eventually(lambda: any(new.id != old.id and new.status != "pending" for new in job.allocations()))
    node.drain(ignore_system=True).wait_complete()
