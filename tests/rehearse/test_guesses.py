"""A guess that could change the verdict never gives safe."""

import pytest
from estates import APART, SECOND, job, listed, task, volume

PATIENT = job("patient", 2, tasks=[task(KillTimeout=600 * SECOND)], Constraints=APART)
PATIENT["TaskGroups"][0]["Update"]["ProgressDeadline"] = 1200 * SECOND
HASTY = job("hasty", 2, healthy=10, group=listed(checked=True))
HASTY["TaskGroups"][0]["Migrate"]["HealthCheck"] = "task_states"


@pytest.mark.parametrize(
    ("given", "settled_by"),
    [
        ([job("single"), "--max-outage=30s", "--stop-time=0s"], "--start-time=10s"),
        ([job("single"), "--max-outage=12s", "--start-time=8s"], "--stop-time=0s"),
        ([HASTY], "--start-time=5s"),
        ([PATIENT, "--deadline=5m"], "--max-kill-timeout=30s"),
    ],
    ids=["start", "stop", "boot", "cap"],
)
def test_it_names_the_option_that_settles_it(rehearse, given, settled_by):
    unsure, sure = rehearse(*given, "--drain=node-1"), rehearse(*given, "--drain=node-1", settled_by)

    assert (unsure.answer["verdict"], sure.answer["verdict"]) == ("inconclusive", "safe")
    assert settled_by.partition("=")[0] in unsure.answer["not_modelled"][0]
    assert unsure.answer["drains"][0]["seconds"] < 40


def test_each_job_file_is_where_it_is_hurt_most(rehearse, tmp_path):
    """The node that is drained has room for only one of them at a time."""
    (tmp_path / "fleet.yaml").write_text(
        "nodes: [{name: small, cpu: 1000}, {name: big, count: 5, cpu: 9000}]"
    )
    singles = [job(f"single-{n}", tasks=[task(cpu=900)]) for n in range(3)]
    pairs = job("pair", 2, parallel=2), job("apart", 2, parallel=2, Constraints=APART)
    elsewhere = job("large", tasks=[task(cpu=2000)])

    done = rehearse(*singles, *pairs, elsewhere, "--fleet=fleet.yaml", "--drain=small")

    assert {name for name, found in done.found.items() if found} == {
        "single-0",
        "single-1",
        "single-2",
        "pair",
    }


def test_room_that_depends_on_who_is_placed_first_is_no_room(rehearse, tmp_path):
    (tmp_path / "fleet.yaml").write_text(
        "nodes: [{name: a, cpu: 4000}, {name: b, cpu: 3000}, {name: c, cpu: 1000}]"
    )
    jobs = job("small", tasks=[task(cpu=900)]), job("large", tasks=[task(cpu=2500)])

    done = rehearse(*jobs, "--fleet=fleet.yaml", "--drain=a", "--allow=*:outage")

    assert ("unplaceable" in done.found["small"], "unplaceable" in done.found["large"]) == (False, True)


def test_data_on_a_node_does_not_move_with_its_job(rehearse):
    def mounting(name, **config):
        return job(name, tasks=[task() | {"Driver": "docker", "Config": config}])

    done = rehearse(
        job("volume", group=volume("host")),
        mounting("bound", volumes=["/srv/pg:/var/lib/postgresql"]),
        mounting("named", mount=[{"type": "volume", "source": "pg", "target": "/data"}]),
        job("certificates", group=volume("host", ReadOnly=True)),
        mounting("configured", volumes=["local/a:/a", "/srv/www:/www:ro", "/var/run/docker.sock:/d.sock"]),
        "--drain=node-1",
    )

    stateful = {name for name, found in done.found.items() if "disk-lost" in found}
    assert stateful == {"volume", "bound", "named"}
    assert stateful == {name for name, found in done.found.items() if "count = 2" not in found["outage"]}
