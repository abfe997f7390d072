"""Each group of a job migrates at its own pace."""

import pytest

from drainproof import consistently, eventually, promise


@pytest.mark.nomad(clients=2, exercises="max-parallel", seconds=13)
def test_a_slow_group_does_not_hold_back_a_quick_one(cluster):
    source, _spare = cluster.nodes
    job = cluster.run("two-groups", on=source)
    job.wait_healthy(on=source)

    drain = source.drain()

    def one_slow_allocation_is_left():
        return [allocation.group for allocation in source.allocations()] == ["slow"]

    with promise("groups-are-paced-apart"):
        eventually(one_slow_allocation_is_left)
        consistently(lambda: drain.running and one_slow_allocation_is_left(), duration=2)
