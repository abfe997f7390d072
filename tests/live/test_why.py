"""Each reason of `why`, on a real cluster. The commands that it advises are run as they are printed."""

import json
import shlex
import sys

import pytest

from drainproof import cli, csi, eventually, managed_nodes
from drainproof.nomad.visiting.survey import Survey


def release(cluster, holder):
    program, *arguments = shlex.split(holder["message"].partition("To release it: ")[2])
    assert (program, "If you release it, " in holder["message"]) == ("nomad", True)
    cluster.cli(*arguments).check()


def offers_nothing(holder):
    return "nomad " not in holder["message"]


def becomes_safe(node):
    return cli.main(["why", node.name, "--wait", "60s"]) == 0


def test_no_room_and_then_safe(start, why, drainproof):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=2)
    job.wait_healthy()
    spare.set_eligible(False)
    source.drain()

    holder = why(source, "no-room")

    (left,) = job.running()
    assert holder == {
        "allocation": left.id,
        "namespace": "default",
        "job": job.id,
        "group": left.group,
        "reason": "no-room",
        "message": holder["message"],
    }
    assert "The deadline stops it within" in holder["message"]
    assert "its group is down until" in holder["message"]
    every_node = drainproof("why")
    assert every_node.returncode == 1
    assert every_node.stdout.startswith(f"{source.name} ({source.id[:8]}) has been draining for")
    assert spare.name not in every_node.stdout

    spare.set_eligible(True)
    done = drainproof("why", source.id[:8].upper(), "--wait", "1m", "--json")

    assert done.returncode == 0
    assert json.loads(done.stdout) == {
        "version": 1,
        "node": source.name,
        "safe_to_power_off": True,
        "holders": [],
    }
    assert all(allocation.ended for allocation in job.allocations(on=source))
    assert (cli.main(["why", "--all"]), cli.main(["why"])) == (0, 2)


def test_an_allocation_that_is_stopped_between_two_reads_is_not_said_to_wait(start, why, monkeypatch):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    job = cluster.run("service", count=2)
    job.wait_healthy()
    first_read, residents = [], Survey.residents

    def stale(survey, node_id):
        first_read[:] = first_read or residents(survey, node_id)
        return list(first_read)

    monkeypatch.setattr(Survey, "residents", stale)
    why(node, "not-draining")
    node.drain()

    holder = why(node, "no-room")
    assert holder["allocation"] != why(node, "stopping")["allocation"]
    monkeypatch.setattr(Survey, "residents", residents)
    release(cluster, holder)
    assert becomes_safe(node)


def test_unhealthy_replacement(start, why):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    job = cluster.run("fragile", on=source, count=3, crashes_on=spare.name)
    job.wait_healthy()
    source.drain()

    holder = why(source, "unhealthy-replacement")

    assert "Exit Code: 1" in holder["message"]
    assert "1 of 3 are left to serve" in holder["message"]
    release(cluster, holder)
    eventually(lambda: len(job.running(on=source)) == 1)
    last = why(source, "unhealthy-replacement")
    assert last["allocation"] != holder["allocation"]
    assert offers_nothing(last)


def test_a_replacement_that_boots_is_waited_for(start, ask, tmp_path):
    cluster = start(clients=2)
    source, _ = cluster.nodes
    booting = tmp_path / "booting"
    job = cluster.run("web", on=source, count=2, checked=True, sick_while=str(booting), python=sys.executable)
    job.wait_healthy()
    booting.touch()
    source.drain()

    (holder,) = eventually(lambda: [h for h in ask(source)[1] if "503" in h["message"]])

    assert (holder["reason"], offers_nothing(holder)) == ("paced", True)


def test_paced(start, why):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups={"app": {"count": 2, "min_healthy_time": "4m"}})
    job.wait_healthy()
    source.drain()
    job.wait_running(on=spare)

    assert "min_healthy_time of 4 min" in why(source, "paced")["message"]


def test_batch_and_the_system_job_that_waits_for_it(start, why):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    system, batch = cluster.run("system"), cluster.run("batch")
    system.wait_healthy()
    batch.wait_running()
    node.drain(deadline=None)

    waits = why(node, "system-waits")
    assert (waits["job"], offers_nothing(waits)) == (system.id, True)
    holder = why(node, "batch")
    assert (holder["job"], "no deadline" in holder["message"]) == (batch.id, True)
    release(cluster, holder)
    assert becomes_safe(node)
    assert not system.running()


def test_a_system_job_that_the_drain_ignores_does_not_count(start):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    system = cluster.run("system")
    system.wait_healthy()
    node.drain(ignore_system=True).wait_complete()

    assert becomes_safe(node)
    assert system.running()


def test_an_open_node_and_one_that_is_only_closed(start, why):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    why(node, "eligible")
    cluster.run("service").wait_healthy()
    node.set_eligible(False)

    release(cluster, why(node, "not-draining"))

    assert becomes_safe(node)


def test_on_1_5_0_it_is_not_safe_while_nomad_says_complete(start, why):
    cluster = start("1.5.0", clients=2)
    source, _ = cluster.nodes
    cluster.run("stubborn", on=source, kill_timeout="8s").wait_healthy()
    source.drain().wait_complete()

    holder = why(source, "stopping")

    assert source.last_drain.status == "complete"
    assert offers_nothing(holder)
    assert becomes_safe(source)


def test_a_poststop_task_outlives_a_complete_drain(start, why):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    job = cluster.run("lifecycle", fails_after=2, poststop_seconds=600)
    eventually(lambda: any(allocation.status == "failed" for allocation in job.allocations()))
    node.drain().wait_complete()

    assert "poststop" in why(node, "stopping")["message"]


def test_a_purged_job_outlives_a_complete_drain(start, why):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    job = cluster.run("stubborn", kill_timeout="30s")
    (allocation,) = job.wait_healthy()
    job.stop(purge=True)
    node.drain().wait_complete()

    holder = why(node, "stopping")

    assert (holder["allocation"], "Nomad deleted it" in holder["message"]) == (allocation.id, True)


def test_volume(start, why):
    cluster = start(clients=2, profile="csi")
    source, _ = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volume = plugin.create_volume()
    job = plugin.run_writer(volume, on=source)
    (old,) = job.wait_healthy()
    plugin.slow_down("NodeUnpublishVolume", 10)
    source.drain(ignore_system=True)

    holder = why(source, "volume")

    assert (holder["allocation"], volume.id in holder["message"]) == (old.id, True)
    assert becomes_safe(source)
    assert volume.steps(on=source)[-1] == "ControllerUnpublishVolume"


def test_disk_copying_which_managed_nodes_can_wait_for(start, why):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    job = cluster.run("stateful", on=source)
    (old,) = job.wait_healthy()
    spare.agent.freeze()
    settings = {"cluster": cluster, "drain_on_exit": True, "until_safe": True, "timeout": 3}

    with pytest.raises(AssertionError, match="disk-copying"), managed_nodes(f"id={source.id}", **settings):
        pass

    assert why(source, "disk-copying")["allocation"] == old.id
    spare.agent.thaw()
    assert becomes_safe(source)
    source.agent.kill()
    assert cluster.read_files(*job.wait_healthy(on=spare), "alloc/data")


def test_client_unreachable(start, why):
    cluster = start(clients=2)
    source, _ = cluster.nodes
    cluster.run("service", on=source).wait_healthy()
    source.agent.kill()
    source.drain()

    assert "may still run" in why(source, "client-unreachable", status=3)["message"]


def test_a_known_stuck_drain_and_the_way_out(start, capsys):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    job = cluster.run("batch", type="sysbatch")
    (allocation,) = job.wait_running()
    drain = node.drain()
    drain.wait_started()
    job.signal_allocation(allocation, "SIGTERM")

    def holders():
        cli.main(["why", "--all", "--json"])
        return [h for h in json.loads(capsys.readouterr().out)["holders"] if h["reason"] == "known-issue"]

    (holder,) = eventually(holders)

    assert "sysbatch-ends-mid-drain" in holder["message"]
    release(cluster, holder)
    eventually(lambda: not node.draining)


def test_the_way_past_a_replacement_that_waits_for_a_collected_allocation(start, why):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=2, shutdown_delay="3s")
    job.wait_healthy()
    source.drain()
    old = job.wait_stopping(on=source)
    eventually(lambda: cluster.life_of(old).task.stopping_at and spare.allocations())
    cluster.collect_garbage()

    holder = why(source, "known-issue")

    assert "collected-predecessor" in holder["message"]
    release(cluster, holder)
    job.wait_running(on=spare, count=1)


def test_names_that_fit_no_node_and_no_name_at_all(start, drainproof):
    start(clients=1)

    typo, blank, none = drainproof("why", "clinet-1"), drainproof("why", " "), drainproof("why")

    assert (typo.returncode, "client-1" in typo.stderr) == (2, True)
    assert (blank.returncode, "blank" in blank.stderr) == (2, True)
    assert (none.returncode, none.stdout) == (2, "No node is draining.\n")
    assert "--all" in none.stderr
    assert (cli.main(["why", "--all"]), cli.main(["why", "--all", "client-1"])) == (3, 2)
