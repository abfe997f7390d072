import math
import re
from pathlib import Path

import pytest

from drainproof import cli
from drainproof.budgets import Budget, Budgets, writing
from drainproof.budgets.entries import Accepted, stated_in
from drainproof.errors import BadInput

SAMPLE = Path(__file__).parent / "samples/budgets-v1.yaml"
WEB = "prod", "web-1"


@pytest.fixture
def load(tmp_path):
    def load(*entries):
        (path := tmp_path / "budgets.yaml").write_text(f"version: 1\nbudgets: [{', '.join(entries)}]")
        return Budgets.load(path)

    return load


@pytest.mark.parametrize(
    ("job", "group", "limits"),
    [
        (("default", "raft"), "any", (2, math.inf, 2)),
        (WEB, "api", (3, math.inf, 3)),
        (WEB, "other", (0, 0, 1)),
        (("test", "web-1"), "api", (0, 0, 1)),
        (("default", "wiki"), "wiki", (0, 120, 0)),
        (("default", "db"), "db", (0, 30, 0)),
        (("prod", "db"), "db", (0, 0, 1)),
        (("prod", "pinned"), "main", (0, math.inf, 0)),
    ],
)
def test_the_sample_opens(job, group, limits):
    budget = Budgets.load(SAMPLE).of(job, group, 5)

    assert (budget.min_available, budget.max_outage, budget.floor) == limits


@pytest.mark.parametrize(
    ("budget", "fewest", "outage", "said"),
    [
        (Budget(), 1, 0, None),
        (Budget(), 0, 0.1, "nothing of it serves for 0.1 s"),
        (Budget(min_available=2), 2, 0, None),
        (Budget(min_available=2), 1, 0, "only 1 of it"),
        (Budget(max_outage=60), 0, 60, None),
        (Budget(max_outage=60), 0, math.inf, "no end"),
        (Budget(max_outage=math.inf), 0, math.inf, None),
    ],
)
def test_a_dip_is_judged(budget, fewest, outage, said):
    breach = budget.breach(fewest, outage)

    assert said in breach if said else breach is None


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ("job: prod/web-1", "job: web-1, group: api"),
        ("job: web-1", "job: 'prod/web-*', group: api"),
        ("job: '*', group: api", "job: '*', group: 'a*'"),
        ("job: '*', group: 'a*'", "job: 'web-*'"),
    ],
)
def test_the_most_exact_wins_in_either_order(load, winner, loser):
    both = f"{{{winner}, min_available: 1}}", f"{{{loser}, min_available: 2}}"

    assert [load(*order).of(WEB, "api", 3).min_available for order in (both, both[::-1])] == [1, 1]


def test_of_equals_the_strictest_wins(load):
    both = "{job: '*', max_outage: 1m}", "{job: 'web-*', max_outage: 2m}"

    assert [load(*order).of(WEB, "api", 3).max_outage for order in (both, both[::-1])] == [60, 60]


def test_meta_beats_a_pattern_and_loses_to_a_name(load):
    meta = stated_in({"owner": "us"}, {"Drainproof.min-available": "2", "secret": "x"})

    assert meta == {"min_available": "2"}
    assert load("{job: '*', min_available: 3}").of(WEB, "api", 3, meta).min_available == 2
    assert load("{job: web-1, min_available: 1}").of(WEB, "api", 3, meta).min_available == 1


def test_a_groups_meta_replaces_its_jobs():
    assert stated_in({"max_outage": "1m"}, {"min_available": "2"}) == {"max_outage": "1m"}


@pytest.mark.parametrize("meta", [{"drainproof_min_availble": "2"}, {"min_available": "most"}])
def test_a_fault_in_meta_names_the_job(meta):
    with pytest.raises(BadInput, match=r"meta of prod/web-1\.api.*min_available"):
        Budgets().of(WEB, "api", 3, stated_in(meta))


def test_a_budget_that_matches_nothing_is_an_error(load):
    budgets = load("{job: web-1, min_available: 1}", "{job: web-1, group: apj, min_available: 1}")

    with pytest.raises(BadInput, match=r"budget for job web-1, group apj\. "):
        budgets.check([(WEB, "api")])


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{job: a}", "job a: a budget needs"),
        ("{job: a, min_available: }", "a budget needs"),
        ("{min_available: 1}", "job"),
        ("{job: a, group: , min_available: 1}", "`group` is blank"),
        ("{job: a, min_available: -1}", "whole number"),
        ("{job: a, min_available: 0.5}", "whole number"),
        ("{job: a, min_available: 101%}", "up to 100%"),
        ("{job: a, max_outage: soon}", "not a duration"),
        ("{job: a, max_unavailable: 1}", "unknown key"),
    ],
)
def test_a_bad_entry_is_refused(load, entry, said):
    with pytest.raises(BadInput, match=f"budgets.yaml: .*{said}"):
        load(entry)


def accepted(job, *findings, **more):
    return Accepted(job=job, group="app", findings=findings, **more)


BY_HAND = """\
# ours
Version: 1
accepted:  # old
- {job: stays, group: app, findings: [disk-lost]}  # ticket 12
- job: changes
  group: app
  findings:
    - outage
  # soon
- {job: goes, group: app, findings: outage}
budgets:
- {job: raft, min_available: 2}  # a quorum"""
NOW = accepted("stays", "disk-lost"), accepted("changes", "outage", max_outage="1m"), accepted("no", "outage")


@pytest.mark.parametrize(
    "text",
    [
        BY_HAND,
        "\ufeff" + BY_HAND.replace("\n", "\r\n"),
        "",
        "version: 1 # é",
        "accepted: []  # none\nbudgets: []",
        "accepted:\n# none\n",
        '{"version": 1, "budgets": [{"job": "raft", "min_available": 2}]}',
    ],
)
def test_writing_keeps_what_is_there(text, tmp_path):
    (path := tmp_path / "budgets.yaml").write_bytes(text.encode())
    before = Budgets.load(writing.starting_point(path, None))

    writing.save(path, before, NOW)

    after, written = Budgets.load(path), path.read_bytes().decode()
    assert (after.file.budgets, after.file.accepted) == (before.file.budgets, NOW)
    assert [comment for comment in re.findall("#.*", text) if comment not in written] == []
    writing.save(path, after, NOW)
    assert path.read_bytes().decode() == written


def test_a_new_file_starts_from_the_one_that_was_read(tmp_path):
    path = tmp_path / "new/budgets.yaml"
    before = Budgets.load(writing.starting_point(path, SAMPLE))

    writing.save(path, before, before.file.accepted)

    assert path.read_text() == SAMPLE.read_text()


@pytest.mark.parametrize("text", ['job "web" {}', "version: 1\nnodes: []", "version: 2", "# notes"])
def test_a_file_that_is_no_budgets_file_is_left_alone(text, tmp_path, capsys):
    (path := tmp_path / "precious").write_text(text)

    status = cli.main(["rehearse", "web.hcl", "--write-budgets", str(path), "--artifacts", str(tmp_path)])

    assert (status, path.read_text()) == (2, text)
    assert "precious: " in capsys.readouterr().err
