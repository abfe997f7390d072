"""`drainproof plan`, with its twin."""

import json

import pytest
from fleets import APART, DATA, job, snapshot
from msgspec.structs import replace

from drainproof import cli
from drainproof.nomad.api import shapes
from drainproof.rehearse.snapshot import Omission


def test_a_plan_keeps_its_budgets_and_names_the_node_that_cannot_go(plan, tmp_path):
    fleet = snapshot(
        5,
        job("raft", [1, 2, 3], Constraints=APART),
        job("db", [4], Volumes=DATA),
        job("<wiki>", [5]),
        job("agent", range(1, 6), type="system"),
        volumes=[4],
    )
    budgets = [{"job": "raft", "min_available": 2}, {"job": "db", "max_outage": "20m"}]

    done = plan(fleet, "--downtime=10m", budgets=budgets)

    answer, groups = done.answer, {group["job"]: group for group in done.answer["groups"]}
    assert [wave["nodes"] for wave in answer["waves"]] == [["node-1", "node-4"], ["node-2"], ["node-3"]]
    assert all(600 < wave["seconds"] < 700 for wave in answer["waves"])
    assert (answer["moves"], groups["raft"]["fewest_serving"]) == (4, 2)
    assert 600 < groups["db"]["outage_seconds"] < 700
    ((node, jobs, reason),) = (each.values() for each in answer["blocked"])
    assert (done.returncode, node, jobs, "run a second copy" in reason) == (1, "node-5", ["<wiki>"], True)
    page = (tmp_path / "out/report.html").read_text()
    assert (page.count('<path class="serving"'), "<wiki>" in page) == (3, False)
    assert json.loads((tmp_path / "out/plan.json").read_text()) == answer


def test_with_successors_a_full_fleet_is_renewed_and_nothing_moves_twice(plan):
    fleet = snapshot(2, job("web", [1, 2], size=9), job("agent", [1, 2], type="system"), slots=10)

    answer = plan(fleet, "--replace", budgets=[{"job": "agent", "min_available": 2}]).answer

    assert (answer["verdict"], answer["moves"]) == ("complete", 2)
    assert [(wave["add"], wave["reopen"]) for wave in answer["waves"]] == [
        ([{"name": f"new-{n}", "like": f"node-{n}"}], []) for n in (1, 2)
    ]


def test_what_only_the_real_scheduler_knows_blocks_a_node_too(plan):
    """The draft knows nothing of a node's reserved ports."""
    port = (shapes.Network(ReservedPorts=(shapes.Port(Label="http", Value=80),)),)
    fleet = snapshot(2, job("proxy", [1], Networks=port))
    taken = shapes.Reserved(Networks={"ReservedHostPorts": "80"})
    fleet = replace(fleet, nodes=(fleet.nodes[0], replace(fleet.nodes[1], ReservedResources=taken)))

    answer = plan(fleet, "--downtime=10m", budgets=[{"job": "proxy", "max_outage": "5m"}]).answer

    assert [wave["nodes"] for wave in answer["waves"]] == [["node-2"]]
    assert "proxy.app: nothing of it serves for 10 min" in answer["blocked"][0]["reason"]


def test_part_of_a_cluster_gives_no_verdict_and_clears_an_earlier_one(arguments, tmp_path, capsys):
    hidden = Omission(what="the token may not see every namespace", decisive=True)
    fleet = snapshot(1, job("wiki", [1], type="batch", Constraints=APART), omissions=(hidden,))

    assert cli.main(["plan", *arguments(fleet), f"--artifacts={tmp_path}/out"]) == 3
    assert "may not see every namespace" in capsys.readouterr().out
    assert cli.main(["plan", *arguments(fleet, "--max-parallel=0"), f"--artifacts={tmp_path}/out"]) == 2
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--add-nodes=2", "go together"),
        ("--add-nodes=0 --like=node-1", "between 1 and"),
        ("--add-nodes=1 --like=node-9", "unknown node 'node-9'"),
        ("--nodes-where=class=web", "none of the 2 node(s) that are ready has class=web"),
        ("--nodes-where=", "not a node filter"),
        ("--downtime=soon", "not a duration"),
        ("--deadline=0", "forces no drain"),
        ("--start-time=wbe=1s", "wbe"),
    ],
)
def test_bad_input_is_named(arguments, capsys, options, said):
    assert cli.main(["plan", *arguments(snapshot(2, job("web", [1, 2])), *options.split())]) == 2
    assert said in capsys.readouterr().err


def test_a_rehearsal_can_bring_new_nodes_first(drainproof, arguments):
    full = arguments(snapshot(2, job("web", [1, 2], size=9), slots=10), "--drain=node-1", "--artifacts=out")

    done = drainproof("rehearse", *full, "--add-nodes=1", "--like=node-2")

    assert done.returncode == 0, done.output


def test_a_budget_for_a_job_that_the_token_may_not_see_is_no_mistake(plan, drainproof, tmp_path):
    blind = Omission(what="the token may not see every namespace", decisive=True)
    fleet = replace(snapshot(2, job("web", [1, 2])), omissions=(blind,))

    done = plan(fleet, "--start-time=hidden=5s", budgets=[{"job": "hidden", "min_available": 1}])

    assert (done.returncode, blind.what in done.stderr) == (3, True)
    options = "--from=fleet.json", "--budgets=budgets.yaml", "--start-time=hidden=5s", "--drain=node-1"
    assert drainproof("rehearse", *options).returncode == 3
