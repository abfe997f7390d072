"""`ready`, and budgets elsewhere, on real clusters."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from estates import APART, SECOND, job, must, saved, task

from drainproof import WaitTimeout, cli, csi, eventually, managed_nodes

GUIDE = Path(__file__).parent.parent.parent / "docs/guides/maintenance.md"


@pytest.fixture
def budgets(tmp_path):
    def budgets(*entries):
        (path := tmp_path / "budgets.yaml").write_text(f"budgets: [{', '.join(entries)}]")
        return path

    return budgets


@pytest.fixture
def ready(capsys, budgets):
    """Gives the exit code, and each reason with the first word of its job's id."""

    def ready(node, *options, budget=()):
        given = ["--budgets", str(budgets(*budget))] if budget else []
        status = cli.main(["ready", node.name, "--json", *given, *options])
        printed = capsys.readouterr()
        print(printed.out, printed.err, file=sys.__stderr__)
        reasons = json.loads(printed.out)["reasons"] if printed.out else []
        ready.said = " ".join(reason["message"] for reason in reasons) + printed.err
        return status, {" ".join([r["reason"], *re.findall("^[a-z]+", r["job"] or "")]) for r in reasons}

    return ready


@pytest.fixture
def run(tmp_path):
    def run(cluster, spec, on=None):
        (started := cluster.run(saved(tmp_path, spec), on=on)).wait_healthy()
        return started

    return run


GO = 0, set()


def test_no_node_is_no_go(capsys):
    assert cli.main(["ready"]) == 2
    assert "no node was named" in capsys.readouterr().err


def test_an_outage_is_weighed_against_its_budget(start, ready, run, tmp_path):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    single = run(cluster, job("single"), on=source)

    def within(limit, *options):
        return ready(source, "--start-time=1s", *options, budget=[f"{{job: 'single*', max_outage: {limit}}}"])

    assert (ready(source), ready(spare)) == ((1, {"budget single"}), GO)
    assert (within("2s"), within("1m")) == ((1, {"budget single"}), GO)
    assert (within("7s"), "--stop-time" in ready.said) == ((3, {"budget single"}), True)
    assert within("7s", "--stop-time=0s") == GO
    assert ready(spare, budget=["{job: singel, max_outage: 1m}"])[0] == 2
    assert ready(source, spare.name, budget=["{job: '*', max_outage: 1m}"]) == (3, {"budget single"})
    settings = {"cluster": cluster, "drain_on_exit": True, "until_ready": True, "timeout": 1}
    with pytest.raises(WaitTimeout, match="allows no outage"), managed_nodes(f"id={source.id}", **settings):
        pass
    assert source.eligible

    spare.set_eligible(False)
    assert within("1h", "--downtime=1s") == (1, {"no-room single"})
    spare.set_eligible(True)
    free = cluster.read(f"node/{spare.id}")["NodeResources"]["Memory"]["MemoryMB"]
    hog = run(cluster, job("hog", tasks=[task(Resources={"CPU": 20, "MemoryMB": free - 20})]), on=spare)
    assert (within("1h", "--downtime=1s"), "memory" in ready.said) == ((1, {"no-room single"}), True)

    hog.stop()
    single.stop()
    run(cluster, job("db", Constraints=must("${node.unique.name}", source.name)))
    assert ready(source) == (1, {"no-room db"})
    db = ["{job: 'db*', max_outage: 2m}"]
    assert (ready(source, budget=db), "--downtime" in ready.said) == ((3, {"budget db"}), True)
    assert ready(source, "--downtime=2m", budget=db) == (1, {"budget db"})
    assert ready(source, "--downtime=30s", budget=db) == GO
    cluster.run(saved(tmp_path, job("report", type="batch")), on=source).wait_running()
    assert ready(source, "--downtime=30s", budget=db) == (1, {"budget db"})
    assert ready(source, "--downtime=30s", "--batch-time=10s", budget=db) == GO


def test_only_what_serves_is_counted_on(start, ready, run, watch, budgets, tmp_path):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    agent = run(cluster, job("agent", type="system"))
    web = cluster.run("web", on=source, count=2, checked=True, sick_while=str(tmp_path / "sick"))
    web.wait_healthy()

    assert ready(source) == GO
    assert ready(source, "--force") == ready(source, "--deadline=3s") == (1, {"budget web"})
    assert ready(source, budget=["{job: 'web*', min_available: 2}"]) == (1, {"budget web"})
    assert ready(source, budget=["{job: 'agent*', min_available: 51%}"]) == (1, {"budget agent"})
    spare.agent.freeze()
    assert ready(source) in ((3, {"budget agent"}), (1, {"budget agent", "no-room web"}))
    spare.agent.thaw()
    assert ready(source, "--wait=1m") == GO

    (tmp_path / "sick").touch()
    eventually(lambda: ready(source) == (1, {"budget web"}))
    both = budgets("{job: 'web*', min_available: 1}", "{job: 'agent*', min_available: 2}")
    watcher = watch(source.name, "--budgets", both)
    source.drain(force=True)
    watcher.wait_for("complete")
    agent.wait_ended(on=source)
    assert watcher.finish(interrupt=True) == 1
    assert f"{web.id}.app: only 0 of it serve" in watcher.output
    assert f"{agent.id}.app: only 1 of it serve" in watcher.output


def test_it_waits_for_the_last_wave_and_for_deployments(start, ready, run):
    cluster = start(clients=3)
    first, second, third = cluster.nodes
    slow = run(cluster, job("slow", 2, healthy=240), on=first)
    third.set_eligible(False)
    assert ready(third) == GO

    first.drain()
    slow.wait_running(count=1, on=second)
    assert ready(third) == (1, {"draining", "unsettled slow"})
    first.drain(force=True).wait_complete()
    assert ready(third) == (1, {"unsettled slow"})
    slow.stop()
    assert ready(third, "--wait=1m") == GO

    rolling = job("rolling", 2, group={"Update": {"MinHealthyTime": 240 * SECOND}})
    cluster.request("PUT", "jobs", {"Job": rolling})
    eventually(lambda: ready(second) == (1, {"deployment rolling"}))
    assert ready(third) == GO
    third.set_eligible(True)
    assert ready(third) == (1, {"deployment rolling"})


def test_force_would_strand_a_volume(start, ready):
    cluster = start(clients=2, profile="csi")
    source, _ = cluster.nodes
    plugin = csi.run_plugin(cluster, "monolith")
    plugin.run_writer(plugin.create_volume(), on=source).wait_healthy()
    budget = ["{job: 'csi?writer*', max_outage: 10m}"]

    assert ready(source, budget=budget) == GO
    assert (ready(source, "--force", budget=budget), "CSI plugin" in ready.said) == (
        (1, {"budget csi"}),
        True,
    )


def test_the_guides_loop_keeps_a_quorum(start, run, watch, budgets, nomad, tmp_path):
    """Its members take 3 s to come back, so the next drain would catch two of them out."""
    cluster = start(clients=3)
    slow = [task(), task("warm-up", "sleep 3", Lifecycle={"Hook": "prestart"})]
    raft = run(cluster, job("raft", 3, tasks=slow, Constraints=APART))
    names = [node.name for node in cluster.nodes[:2]]
    (tmp_path / "maintain.sh").write_text(re.search("(# maintain.sh.*?)```", GUIDE.read_text(), re.S)[1])
    for name, script in {
        "reboot-node": f'nomad job allocs -json {raft.id} > "$1.json"',
        "drainproof": f'exec {sys.executable} -P -m drainproof "$@"',
        "nomad": f'exec {nomad.path} "$@"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    watcher = watch(*names, "--budgets", budgets("{job: 'raft*', min_available: 2}"))

    def loop(*nodes):
        env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run(["sh", "maintain.sh", *nodes], cwd=tmp_path, env=env, timeout=300).returncode

    assert (loop("no-such-node", *names), cluster.nodes[0].eligible) == (2, True)
    assert loop(*names) == 0

    for name in names:
        at_reboot = json.loads((tmp_path / f"{name}.json").read_text())
        serving = [
            a["NodeName"]
            for a in at_reboot
            if (a["TaskStates"] or {}).get("app", {}).get("State") == "running"
        ]
        assert sorted(serving) == [node.name for node in cluster.nodes if node.name != name]
    raft.wait_healthy()
    assert watcher.finish() != 1
    assert re.search(rf"{raft.id}\.app +3 +2 ", watcher.output)
