"""A disk that migrates within one node takes the data along, and leaves the old logs readable."""

import pytest

from drainproof import eventually, premise, promise


@pytest.mark.nomad(clients=1, exercises="kill-timeout", seconds=7)
def test_the_old_allocations_logs_survive(cluster):
    job = cluster.run("talkative")
    (old,) = job.wait_healthy()

    def old_log():
        return cluster.read_files(old, "alloc/logs").get("app.stdout.0")

    with premise("the task has logged a line"):
        assert eventually(old_log) == b"release 1\n"

    job.update(release=2)

    (new,) = job.wait_healthy()
    with premise("a new allocation took over on the same node"):
        assert (new.previous_id, new.node_id) == (old.id, old.node_id)
    with promise("old-logs-survive"):
        assert old_log() == b"release 1\n"
