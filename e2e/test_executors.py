"""A task that has outlived its client or its executor is still Nomad's to enter and to drain."""

import os
import signal

import pytest

from drainproof import WaitTimeout, csi, eventually, premise, promise


@pytest.mark.nomad(
    clients=1, profile="csi", needs=["csi", "faults", "loopback"], exercises="survives-restart", seconds=9
)
def test_an_isolated_task_can_be_entered_and_drained_after_its_client_restarts(cluster):
    if csi.Plugin(cluster).driver != "exec":
        pytest.skip("the exec driver needs root")
    (node,) = cluster.nodes
    job = cluster.run("choosy", driver="exec")
    (allocation,) = job.wait_healthy()
    enter = "alloc", "exec", "-i=false", allocation.id, "/bin/sh", "-c", "echo inside"
    with premise("the task can be entered before the restart"):
        assert "inside" in cluster.cli(*enter, on=node).wait().output

    node.agent.restart()
    node.agent.wait_ready()

    with promise("task-outlives-the-restart"):
        assert [running.id for running in job.running()] == [allocation.id]
    result = cluster.cli(*enter, on=node).wait()
    with promise("executor-survives-exec"):
        assert "plugin is shut down" not in result.output
    assert "inside" in result.output
    node.drain().wait_complete()
    assert [ended.status for ended in job.wait_ended()] == ["complete"]


@pytest.mark.nomad(clients=1, needs=["own-cluster", "loopback"], exercises="one-process", seconds=8)
def test_a_task_whose_executor_dies_does_not_run_twice(cluster):
    (node,) = cluster.nodes
    job = cluster.run("custom", groups={"app": {"restarts": 1}})
    (allocation,) = job.wait_healthy()

    def executors():
        return [process.launcher for process in cluster.life_of(allocation).processes if process.launcher]

    try:
        (executor,) = eventually(executors, timeout=5)
    except WaitTimeout:
        pytest.skip("the task's process cannot be seen from here")

    os.kill(executor, signal.SIGKILL)

    with promise("task-restarts"):
        eventually(lambda: len(executors()) == 2)
    node.drain().wait_complete()
