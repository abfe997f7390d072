"""Each estate is rehearsed from a real cluster, and then really drained under `watch`. The two must agree."""

import json

import pytest
from estates import SECOND, job, must, saved, task, warm_up

from drainproof import csi
from drainproof.history.file import History
from drainproof.history.timeline import Timeline
from drainproof.rehearse import findings

ESTATES = {}


def estate(*options, expected, drained=1, **needs):
    """Its function starts the work. `expected` has the findings of each job that has any."""

    def register(build):
        ESTATES[build.__name__] = build, options, expected, drained, {"clients": 2, **needs}

    return register


@estate(expected={})
def clean(run, source, spare):
    run(job("web", 2, tasks=[task(), warm_up(1)]), on=source)
    run(job("disk", 2, group={"EphemeralDisk": {"Migrate": True, "Sticky": True}}), on=source)
    run(job("elsewhere"), on=spare)
    run(job("agent", type="system"))


@estate(expected={"slow": {"outage"}})
def one_allocation_that_starts_slowly(run, source, spare):
    run(job("slow", tasks=[task(), warm_up(5)], group={"ShutdownDelay": 2 * SECOND}), on=source)


@estate(expected={"hasty": {"outage"}})
def all_may_move_at_once(run, source, spare):
    run(job("hasty", 2, parallel=2, tasks=[task(), warm_up(3)]), on=source)


@estate("force", expected={"web": {"outage"}})
def forced(run, source, spare):
    run(job("web", 2, tasks=[task(), warm_up(3)]), on=source)


@estate(expected={"apart": {"unplaceable"}})
def distinct_hosts(run, source, spare):
    run(job("apart", 2, Constraints=[{"Operand": "distinct_hosts"}]))


@estate(expected={"proxy": {"outage", "unplaceable"}})
def other_work_takes_the_static_port(run, source, spare):
    port = {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 8080}]}]}
    networks = run.cluster.read(f"node/{spare.id}")["NodeResources"]["NodeNetworks"]
    run(job("neighbour", sum(len(network["Addresses"] or ()) for network in networks), group=port), on=spare)
    run(job("proxy", group=port), on=source)


@estate(expected={"big": {"outage", "unplaceable"}})
def other_work_takes_the_room(run, source, spare):
    run(job("neighbour", tasks=[task(cpu=7000)]), on=spare)
    run(job("big", tasks=[task(cpu=6000)]), on=source)


@estate("deadline=4s", expected={"pinned": {"outage", "unplaceable", "holds-drain"}})
def a_constraint_holds_the_drain(run, source, spare):
    run(job("pinned", 2, Constraints=must("${node.unique.name}", source.name)))


@estate("deadline=4s", expected={"careful": {"holds-drain"}})
def too_slow_for_the_deadline(run, source, spare):
    run(job("careful", 3, healthy=6), on=source)


@estate("deadline=3s", expected={"stubborn": {"holds-drain"}})
def a_task_outlasts_the_deadline(run, source, spare):
    deaf = task(script="trap '' INT; while :; do sleep 0.2; done", KillTimeout=7 * SECOND)
    run(job("stubborn", 2, tasks=[deaf]), on=source)


@estate(expected={"cache": {"disk-lost"}})
def a_sticky_disk(run, source, spare):
    run(job("cache", 2, group={"EphemeralDisk": {"Sticky": True}}), on=source)


@estate("deadline=3s", expected={"report": {"batch-cut-short"}})
def batch_work(run, source, spare):
    run(job("report", type="batch"), on=source)


@estate(expected={"pair": {"unplaceable"}}, drained=2, clients=3)
def two_nodes_at_once(run, first, second, spare):
    # The pause keeps one node's end apart from the other's mark, or Nomad's overlapping-drains could strike.
    run(job("pair", 2, healthy=4, Constraints=[{"Operand": "distinct_hosts"}]), on=[first, second])


@estate(expected={"vital": {"outage"}, "minor": {"outage", "unplaceable"}})
def preemption(run, source, spare):
    run.cluster.cli("operator", "scheduler", "set-config", "-preempt-service-scheduler=true").check()
    run(job("minor", tasks=[task(cpu=7000)], Priority=10), on=spare)
    run(job("vital", tasks=[task(cpu=6000)], Priority=90), on=source)


@estate("ignore-system", expected={"csi-writer": {"outage"}}, profile="csi", needs=["csi"])
def a_csi_volume(run, source, spare):
    plugin = csi.run_plugin(run.cluster)
    plugin.run_writer(plugin.create_volume(), on=source).wait_healthy()


class Runner:
    def __init__(self, cluster, folder):
        self.cluster, self._folder = cluster, folder

    def __call__(self, spec, on=None):
        started = self.cluster.run(saved(self._folder, spec), on=on)
        (started.wait_running if spec["Type"] == "batch" else started.wait_healthy)()


@pytest.mark.parametrize("name", ESTATES)
def test_the_rehearsal_agrees_with_the_real_drain(name, start, watch, drainproof, tmp_path):
    build, options, expected, drained, needs = ESTATES[name]
    cluster = start(**needs)
    build(Runner(cluster, tmp_path), *cluster.nodes)
    nodes = cluster.nodes[:drained]

    address = cluster._backend.endpoint().address
    which = [f"--drain={node.name}" for node in nodes]
    done = drainproof("rehearse", "--json", "--from", address, *which, *(f"--{option}" for option in options))
    watcher = watch(*(node.name for node in nodes))
    for node in nodes:
        cluster.cli(
            "node", "drain", "-enable", "-yes", "-detach", *(f"-{o}" for o in options), node.id
        ).check()
    watcher.finish()

    assert done.returncode == bool(expected), done.output
    answer = json.loads(done.stdout)
    real = Timeline(History.load(watcher.artifacts / "watch-1" / "history.jsonl"))
    costs = {job_id: cost for ((_, job_id), _), cost in findings.costs(real).items() if cost.is_touched}
    for group in answer["groups"]:
        rehearsed = {finding["name"] for finding in group["findings"]} - {findings.ADVICE}
        assert rehearsed == expected.get(group["job"].rpartition("-")[0], set())
        # `watch` records only what the drained nodes had, so the cluster is asked about the rest.
        cost = costs.get(group["job"])
        assert not cost or rehearsed == {finding.name for finding in cost.findings()}
        if cost and real.jobs[group["job"]][0].type != "system":
            assert group["fewest_running"] == cost.fewest_running
            if not cost.stays_down:
                assert group["outage_seconds"] == pytest.approx(cost.outage, abs=2, rel=0.25)
                print(f"{name}: outage {group['outage_seconds']} s rehearsed, {cost.outage} s real")
        else:
            listed = cluster.read(f"job/{group['job']}/allocations")
            assert group["fewest_running"] == sum(a["DesiredStatus"] == "run" for a in listed)
    assert {d["node"]: d["deadline_reached"] for d in answer["drains"]} == {
        drain.start.name: drain.deadline_reached and not drain.spec.force for drain in real.drains
    }
