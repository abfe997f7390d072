"""What only a live cluster can tell a rehearsal."""

import json

import pytest
from estates import APART, SECOND, job, listed, must, saved, server, task

from drainproof import eventually
from drainproof.nomad.visiting.survey import in_parallel


@pytest.fixture
def rehearse(drainproof):
    def run(cluster, *arguments):
        done = drainproof("rehearse", "--json", "--from", cluster._backend.endpoint().address, *arguments)
        print(done.stderr)
        done.answer = json.loads(done.stdout)
        done.groups = {group["job"].rpartition("-")[0]: group for group in done.answer["groups"]}
        done.found = {j: {f["name"]: f["message"] for f in g["findings"]} for j, g in done.groups.items()}
        return done

    return run


def test_a_slow_boot_and_peers_that_do_not_serve(start, rehearse, tmp_path):
    cluster = start(clients=3)
    source, other, _ = cluster.nodes
    broken, delay = tmp_path / "$NOMAD_ALLOC_ID", {"ShutdownDelay": 6 * SECOND}
    waits = {
        "RestartPolicy": {"Mode": "delay", "Attempts": 1, "Delay": 600 * SECOND, "Interval": 1800 * SECOND}
    }
    crashes = task(script=f"until [ -e {broken} ]; do sleep 0.1; done; exit 1")
    slow = cluster.run(saved(tmp_path, job("slow", tasks=[server(5)], group=listed(checked=True))), on=source)
    pairs = [
        cluster.run(
            saved(tmp_path, job(name, 2, tasks=[app], group=group, Constraints=APART)), on=[source, other]
        )
        for name, app, group in (
            ("restarting", crashes, waits),
            ("failing", server(0, broken), listed(checked=True, **delay)),
            ("sound", server(0), listed(checked=True, **delay)),
        )
    ]
    for each in slow, *pairs:
        each.wait_healthy()
    crashed, failed = (next(a for a in each.running() if a.node_id == other.id) for each in pairs[:2])
    for allocation in crashed, failed:
        (tmp_path / allocation.id).touch()
    eventually(lambda: cluster.read(f"allocation/{crashed.id}")["ClientStatus"] == "pending")
    eventually(lambda: "failure" in json.dumps(cluster.read(f"client/allocation/{failed.id}/checks")))

    done = rehearse(cluster, "--drain", source.name)

    assert done.found["sound"] == {}
    assert all("Mend the others first" in done.found[name]["outage"] for name in ("restarting", "failing"))
    assert done.groups["slow"]["outage_seconds"] > 5
    assert done.groups["failing"]["outage_seconds"] > 6


def test_many_jobs_in_namespaces_that_nomad_pages_wrongly_and_jobs_between_their_runs(
    start, rehearse, tmp_path
):
    cluster = start(clients=2)
    source, api = cluster.nodes[0], cluster._backend.api
    nightly = {"type": "batch", "Periodic": {"Spec": "0 0 29 2 *", "SpecType": "cron", "Enabled": True}}
    idle = [
        job("backup-1", **nightly, Constraints=must("${node.unique.name}", source.name)),
        job("anywhere-1", **nightly),
        *(job(f"on-call-{n}", type="batch", ParameterizedJob={}, Namespace=space)
          for n in range(505) for space in ("prod", "prod-eu")),
    ]  # fmt: skip
    for namespace in "prod", "prod-eu":
        api.create_namespace(namespace)
    cluster.run(saved(tmp_path, job("web", Namespace="prod-eu")), on=source).wait_healthy()
    in_parallel(lambda spec: api.http.put("jobs", body={"Job": spec}, namespace=spec.get("Namespace")), idle)

    done = rehearse(cluster, "--drain", source.name)

    assert {name: set(found) for name, found in done.found.items()} == {
        "web": {"outage"},
        "backup": {"unplaceable"},
    }
    assert any("anywhere-1" in assumption for assumption in done.answer["assumed"])
