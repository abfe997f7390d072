"""A drain stops a task with the signal that the task asks for."""

import pytest

from drainproof import promise


@pytest.mark.nomad(clients=1, exercises="kill-timeout", seconds=6)
def test_each_task_gets_its_own_kill_signal(cluster):
    (node,) = cluster.nodes
    jobs = {name: cluster.run("signals", on=node, kill_signal=name) for name in ("SIGTERM", "SIGUSR1")}
    for job in jobs.values():
        job.wait_healthy()

    node.drain().wait_complete()

    for name, job in jobs.items():
        (allocation,) = job.wait_ended()
        with promise("gets-its-kill-signal"):
            notes = cluster.life_of(allocation).notes
            assert [note.detail for note in notes if note.what == "signal"] == [name]
