"""A real maintenance keeps its budgets, and the judge of that can go red."""

import pytest
from msgspec.structs import replace

from truth import breaches, score, trial
from truth.estate import Estate, Job, Node
from truth.generator import generate, with_budgets
from truth.machine import Mark
from truth.maintenance import Maintenance, Wave
from truth.product import Rehearsal


def test_a_plan_and_a_go_keep_the_budgets(tmp_path):
    web = Job(name="web", count=2, starts_on=(1, 2), service="group", check="tcp", min_available="50%")
    db = Job(name="db", rack="b", max_outage=90, budget_in_meta=True)
    estate = Estate(jobs=(web, db), nodes=(Node(rack="b"), Node()), maintained=True, downtime=0)

    result = trial.run(estate, tmp_path)

    assert score.disagreements(result) == {}
    assert [wave.planned for wave in result.maintenance.waves if wave.began] == [True, True, False]


def test_budgets_leave_a_seeds_jobs_as_they_are():
    for seed in range(50):
        bare = [
            replace(j, min_available="", max_outage=0, budget_in_meta=False) for j in with_budgets(seed).jobs
        ]
        assert bare == [job for job in generate(seed).jobs if job.stays]


@pytest.mark.parametrize("service", ["", "group"])
@pytest.mark.parametrize(
    ("job", "back_at", "kinds"),
    [
        ({"count": 3}, 25, set()),
        ({"count": 3, "min_available": "2"}, 25, set()),
        ({"count": 3, "min_available": "75%"}, 25, {"false-go"}),
        ({}, 22, {"false-go"}),
        ({"max_outage": 15}, 35, set()),
        ({"max_outage": 15}, 37.5, {"close-call"}),
        ({"max_outage": 15}, 45, {"false-go"}),
        ({"max_outage": 500}, 99, {"false-go"}),
    ],
)
def test_a_dip_is_held_against_the_wave_that_caused_it(job, back_at, kinds, service):
    job = Job(name="web", service=service, **job)
    rounds = {job.key: [(at / 2, job.count - (21.5 <= at / 2 < back_at)) for at in range(120)]}
    marks = [Mark(0, "client-1", job.key, str(n), "main", "started") for n in range(job.count)]
    marks += [Mark(21.5, "client-1", job.key, "0", "main", "signalled")]
    marks += [Mark(back_at, "client-2", job.key, "new", "main", "started")] * (back_at < 60)
    waves = [Wave(nodes=[2], planned=True, status=0, began=10), Wave(nodes=[1], status=0, began=20)]
    estate = Estate(jobs=(job,), maintained=True)

    breaches.assign(estate, waves, rounds, marks, 60)

    result = trial.Result(estate=estate, maintenance=Maintenance(plan=Rehearsal(verdict="safe"), waves=waves))
    assert set(score.disagreements(result)) == kinds
    assert score.passes([result]) == ("false-go" not in kinds)
