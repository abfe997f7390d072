"""How waves and cures are chosen. No twin runs."""

import random
from collections import Counter

import pytest
from fleets import APART, DATA, SECOND, job, of_services, pinned, snapshot
from msgspec.structs import replace

from drainproof.nomad.api import shapes
from drainproof.planning import cures, drafting, hazards
from drainproof.rehearse.snapshot import Idle


def numbers(nodes):
    return [int(node.Name.removeprefix("node-")) for node in nodes]


def waves(draft):
    return [numbers(step.nodes) for step in draft.steps]


def blocked(case, draft):
    return {case.names[node]: " ".join(o.text for o in found) for node, found in draft.blocked.items()}


def follow(case, draft, seed):
    """With a scheduler that picks any open node with room. Gives the moves, and each job's most in a wave."""
    luck, closed, moves, most = random.Random(seed), set(), 0, Counter()
    at = [[each.job, each.node_id] for each in case.snapshot.allocations if each.job != "agent"]
    slots = case.snapshot.nodes[0].NodeResources.Cpu.CpuShares // 100 - 1
    for step in draft.steps:
        closed |= {node.ID for node in step.close}
        out = {node.ID for node in step.nodes}
        assert out <= closed
        leaving = [each for each in at if each[1] in out]
        if step.nodes[1:]:
            most |= Counter(name for name, _ in leaving)
        for each in leaving:
            taken = Counter(node for _, node in at)
            each[1] = luck.choice(
                [n.ID for n in case.snapshot.nodes if n.ID not in closed and taken[n.ID] < slots]
            )
        moves += len(leaving)
        closed -= {node.ID for node in step.reopen}
    assert not closed
    return moves / len(at), most


@pytest.mark.parametrize(("seed", "slots"), [(0, 20), (1, 12), (2, 60)])
def test_wherever_the_scheduler_puts_work_no_wave_takes_too_much_and_little_moves_twice(case, seed, slots):
    fleet = of_services(24, [4, 6, 8] * 8, slots=slots, seed=seed)
    planned = case(fleet, budgets=[{"job": "job-*", "min_available": "50%"}])

    draft = drafting.draft(planned, {})

    assert sorted(n for wave in waves(draft) for n in wave) == list(range(1, 25))
    assert len(draft.steps) <= 12
    for luck in range(10):
        moves, most = follow(planned, draft, luck)
        assert moves <= 1.2
        assert [j.ID for j in fleet.jobs if most[j.ID] > j.TaskGroups[0].Count / 2] == []


def test_a_quorum_loses_one_member_at_a_time_and_a_system_job_keeps_its_share(case):
    fleet = snapshot(9, job("raft", [1, 2, 3], Constraints=APART), job("agent", range(1, 10), type="system"))
    budgets = [{"job": "raft", "min_available": 2}, {"job": "agent", "min_available": 6}]

    found = waves(drafting.draft(case(fleet, budgets=budgets), {}))

    assert [len({1, 2, 3} & {*wave}) for wave in found if {1, 2, 3} & {*wave}] == [1, 1, 1]
    assert max(map(len, found)) == 3


def test_only_the_chosen_nodes_are_closed_or_drained_and_no_more_at_once_than_asked(case):
    fleet = snapshot(10, job("web", range(1, 11)))

    draft = drafting.draft(case(fleet, "--nodes-where=class=even", "--max-parallel=2"), {})

    assert waves(draft) == [[2, 4], [6, 8], [10]]
    assert numbers(draft.steps[0].close) == [2, 4, 6, 8, 10]


def test_a_node_that_was_closed_before_is_not_reopened(case):
    fleet = snapshot(3, job("web", [1, 2]))
    fleet = replace(
        fleet, nodes=(replace(fleet.nodes[0], SchedulingEligibility="ineligible"), *fleet.nodes[1:])
    )

    steps = drafting.draft(case(fleet), {}).steps

    assert sorted(n for step in steps for n in numbers(step.nodes)) == [1, 2, 3]
    assert sorted(n for step in steps for n in numbers(step.reopen)) == [2, 3]


def test_a_periodic_job_always_has_an_open_node(case):
    nightly, _ = job("nightly", [5], type="batch", Constraints=pinned(5, 6))
    fleet = snapshot(6, job("web", [1, 2, 3, 4, 5, 5, 6, 6]), idle=(Idle(job=nightly, work=5),))
    closed = set()

    for step in drafting.draft(case(fleet), {}).steps:
        closed |= {*numbers(step.close)}
        assert not {5, 6} <= closed
        closed -= {*numbers(step.reopen)}


def test_a_job_that_waits_for_its_node_is_not_kept_waiting_by_a_slow_neighbour(case):
    slow = job("slow", [2, 3], ShutdownDelay=600 * SECOND)
    fleet = snapshot(4, job("db", [1], Volumes=DATA), slow, volumes=[1])

    def wave_of_the_db(outage):
        budgets = [{"job": "db", "max_outage": outage}]
        options = "--downtime=1m", "--nodes-where=name=node-1,node-2"
        return waves(drafting.draft(case(fleet, *options, budgets=budgets), {}))[0]

    assert (wave_of_the_db("5m"), wave_of_the_db("15m")) == ([1], [1, 2])


STICKY = shapes.Disk(SizeMB=300, Sticky=True)
FULL = [job("a", [1, 2, 3], size=4), job("b", [1, 2, 3], size=5)]

# Each has what blocks node-1, and its cure.
AILMENTS = {
    "lone": (snapshot(3, job("a", [1])), "its only allocation", "run a second copy"),
    "lone and pinned": (
        snapshot(3, job("a", [1], Constraints=pinned(1))),
        "no other node",
        "max_outage: 100s",
    ),
    "lone with state": (
        snapshot(3, job("a", [1], EphemeralDisk=shapes.Disk(SizeMB=300, Migrate=True))),
        "its only allocation",
        'accept it with the budget {job: "default/a", group: "app", max_outage: ',
    ),
    "no room": (snapshot(3, *FULL, slots=10), "may have no room", "add one more node like node-1"),
    "one on each": (snapshot(2, job("a", [1, 2], Constraints=APART)), "would wait", "add one more node"),
    "pinned": (snapshot(2, job("a", [1, 1], Constraints=pinned(1))), "would wait", "drop its constraint"),
    "hasty": (snapshot(3, job("a", [1, 1], parallel=2)), "2 of it may be away", "max_parallel to 1"),
    "frozen": (snapshot(3, job("a", [1, 2], parallel=0)), "max_parallel is 0", "max_parallel to 1"),
    "slow": (
        snapshot(3, job("a", [1, 2], ShutdownDelay=4000 * SECOND)),
        "past the deadline",
        "--deadline 81m",
    ),
    "sticky": (snapshot(3, job("a", [1, 2], EphemeralDisk=STICKY)), "sticky disk", "migrate = true"),
    "host volume": (
        snapshot(3, job("a", [1, 2], Volumes=DATA), volumes=[1, 2, 3]),
        "without the host volume data",
        "if the nodes share that data",
    ),
    "endless batch": (snapshot(3, job("a", [1], type="batch")), "nothing shows when", "--batch-time"),
    "lone system job": (
        snapshot(3, job("a", [1], type="system", Constraints=pinned(1))),
        "system",
        "accept it",
    ),
    "outpaced": (snapshot(3, job("a", [1, 1]), nomad_version="1.9.7"), "known issue 26175", "run 3 copies"),
}


@pytest.mark.parametrize("name", AILMENTS)
def test_a_blocked_node_has_its_cause_and_the_cheapest_cure_that_works(case, name):
    fleet, cause, cure = AILMENTS[name]
    planned = case(fleet, "--downtime=1m")

    draft = drafting.draft(planned, {})
    treatment = cures.treatment(planned, draft)

    assert cause in blocked(planned, draft)["node-1"]
    assert cure in treatment.advice[("default", "a"), "app"]
    assert treatment.draft.blocked == {}


def test_without_a_downtime_no_outage_that_waits_for_the_node_is_within_a_limit(case):
    fleet, budgets = (
        snapshot(2, job("db", [1], Volumes=DATA), volumes=[1]),
        [{"job": "db", "max_outage": "1h"}],
    )

    unknown, known = (drafting.draft(case(fleet, *o, budgets=budgets), {}) for o in ([], ["--downtime=5m"]))

    assert (len(unknown.blocked), known.blocked) == (1, {})


def test_an_outage_that_only_a_guess_keeps_within_its_budget_is_a_doubt(case):
    fleet, budgets = snapshot(2, job("wiki", [1], start=None)), [{"job": "wiki", "max_outage": "1m"}]

    guessed, told = (drafting.draft(case(fleet, *o, budgets=budgets), {}) for o in ([], ["--start-time=9s"]))

    assert (guessed.blocked, bool(guessed.at_worst), told.at_worst) == ({}, True, [])


def test_a_plan_that_needs_the_schedulers_goodwill_says_so(case):
    """The first to move can only join its peer, and then both would go at once."""
    draft = drafting.draft(case(snapshot(2, job("web", [1, 2], parallel=2))), {})

    assert draft.hoped == {(("default", "web"), "app")}


def test_nodes_that_are_replaced_never_reopen_and_need_room_for_good(case):
    fleet = snapshot(4, job("web", [1, 2, 3, 4], size=8), job("agent", [1, 2, 3, 4], type="system"), slots=10)

    few, enough = (case(fleet, "--replace", f"--add-nodes={n}", "--like=node-1") for n in (2, 4))
    short, whole = drafting.draft(few, {}), drafting.draft(enough, {})

    assert len(short.blocked) == 2
    assert "add 2 more nodes" in cures.treatment(few, short).advice[("default", "web"), "app"]
    assert (whole.blocked, [step.reopen for step in whole.steps]) == ({}, [[], []])


def test_a_new_node_is_not_the_one_that_a_job_is_pinned_to(case):
    by_host = (shapes.Constraint(LTarget="${attr.unique.hostname}", Operand="=", RTarget="node-1"),)
    planned = case(
        snapshot(2, job("db", [1], Constraints=by_host)),
        "--replace",
        budgets=[{"job": "db", "min_available": 0}],
    )

    assert "for good" in blocked(planned, drafting.draft(planned, {}))["node-1"]


@pytest.mark.parametrize(("version", "evaluated"), [("1.11.2", [("default", "agent")]), ("1.11.3", [])])
def test_a_system_job_is_evaluated_where_nomad_would_forget_it(case, version, evaluated):
    fleet = snapshot(2, job("agent", [1, 2], type="system"), nomad_version=version)

    assert [step.evaluate for step in drafting.draft(case(fleet), {}).steps] == [evaluated] * 2
    assert any("27499" in said for said in hazards.precautions(version)) == bool(evaluated)
