import random
import shutil
from calendar import timegm
from itertools import count, permutations
from pathlib import Path

import pytest
from msgspec.structs import replace
from runs import nightly, result, saved

from drainproof.judging.results import Run
from drainproof.report.calendar import Calendar
from drainproof.report.changes import stretches
from drainproof.report.nights import Nights

SAMPLES = Path(__file__).parent.parent / "samples"
MIDNIGHT, HOUR = timegm((2026, 3, 1, 0, 0, 0)), 3600


def trends(*results):
    return Nights(Run(results=[one for group in results for one in group])).trends


@pytest.mark.parametrize(
    ("hours", "nights"),
    [
        ([23.9, 24.1, 27, 47.9, 48.1], ["2026-03-01", "2026-03-02"]),
        ([3, 9, 26.5], ["2026-03-01", "2026-03-02"]),
        ([3, 14.9, 15.2], ["2026-03-01"]),
        ([1, 20], ["2026-03-01 01:00", "2026-03-01 20:00"]),
        ([n / 2 for n in range(100)], ["2026-03-01", "2026-03-02", "2026-03-03"]),
    ],
    ids=["midnight", "morning-rerun", "run-at-the-twelfth-hour", "twice-a-day", "never-idle"],
)
def test_what_a_night_is(hours, nights):
    assert Calendar(MIDNIGHT + hour * HOUR for hour in reversed(hours)).nights == nights


@pytest.mark.parametrize(
    ("story", "changed", "flakes"),
    [
        ("P P P", [], 0),
        ("P P F F", [3], 0),
        ("P F F F", [2], 0),
        ("P P F P P", [], 1),
        ("P P F F P P", [3, 5], 0),
        ("PPP FFF PPP", [2, 3], 0),
        ("PPP PFP PPP", [], 1),
        ("P P F P P P P F F F F", [8], 1),
        ("P F P P F P F F F F F F F F", [7], 2),
        ("PFP PPF FPP FFF FFF FFF", [4], 3),
        ("P F P F F P P F P P F F P", [], 6),
        ("P P F P P P P F", [], 2),
        ("K K P P", [3], 0),
        ("P P S S", [3], 0),
        ("P I P P", [], 1),
    ],
)
def test_a_change_is_told_from_a_flake(story, changed, flakes):
    (trend,) = trends(nightly(story))
    assert [int(change.partition("2026-03-")[2][:2]) for change in trend.changes] == changed
    assert len(trend.flakes) == flakes


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.5])
def test_flakes_alone_seldom_make_a_change(rate):
    dice = random.Random(1)
    months = [[[dice.random() < rate for _ in range(3)] for _ in range(14)] for _ in range(300)]
    assert sum(len(stretches(month)) > 1 for month in months) <= 9


def test_a_change_names_its_builds_and_says_when_it_is_too_early_to_tell():
    (trend,) = trends(nightly("P P F F", ["1.9.7", "1.9.7", "1.11.2", "1.11.3"]))
    assert trend.changes == [
        f"passed to failed on 2026-03-03 with {trend.nights[2].build}, after {trend.nights[1].build}"
    ]
    assert (trend.nights[2].build[:8], trend.label) == ("1.11.2 (", "1.9.7 to 1.11.3")
    (trend,) = trends(nightly("P P F"))
    assert trend.changes[0].endswith(
        "the same build as before; that rests on one attempt, and may be a flake"
    )


def test_builds_of_a_matrix_are_followed_apart():
    old = nightly("K - K K", ["1.5.0"] * 4)
    new = nightly("P P F F", ["1.11.2", "1.11.2", "1.11.3", "1.11.3"])
    late = nightly("- P P P", ["1.6.3"] * 4)  # starts on the night that 1.5.0 misses
    docker = nightly("S S S S", setup="docker")

    found = {trend.label: (len(trend.nights), len(trend.changes)) for trend in trends(old, new, late, docker)}

    assert found == {"1.5.0": (3, 0), "1.11.2 to 1.11.3": (4, 1), "1.6.3": (3, 0), "1.11.3 (docker)": (4, 0)}


def test_a_new_binary_at_the_same_path_is_followed_beside_the_release_of_its_version():
    serial = count()
    own = [
        replace(r, build=replace(r.build, spec="/bin/nomad", sha256=f"{next(serial)}" * 64))
        for r in nightly("P P F F")
    ]
    changed, steady = trends(own, nightly("P P P P"))
    assert "with 1.11.3 (22222222), after 1.11.3 (11111111)" in changed.changes[0]
    assert steady.is_quiet


@pytest.mark.parametrize(
    ("drains", "said"),
    [
        ([3, 3, 3, 6, 6, 6], "slower, 3.0 to 6.0 s"),
        ([6, 3], "faster, 6.0 to 3.0 s"),
        ([3, 3, 3, 3, 3, 30], "steady, 3.0 to 3.0 s"),
        ([0.1, 0.9], "steady, 0.1 to 0.9 s"),
        ([None, 2], "2.0 s on one night"),
        ([None, None], "none"),
    ],
)
def test_the_trend_of_the_drain_time(drains, said):
    assert trends(nightly("P " * len(drains), drains=drains))[0].drain_time == said


def test_what_never_ran_is_no_flake():
    unrun = [replace(r, ran=False) for r in nightly("- I -")]
    assert trends(nightly("P P P"), unrun)[0].flake_rate == "0 of 3"


def test_every_format_tells_the_story_whatever_the_order_of_the_folders(tmp_path, report):
    results = nightly("PP PF FF FF FF FF FF", drains=[2, 2, 2, 5, 5, 5, 5], scenario="a.py::test[<i>|x]")
    for name, part in ("z", results[:3]), ("y", results[3:8]), ("x", results[8:]):
        saved(tmp_path / name, *part, started_at=part[0].started_at)
    shutil.copytree(tmp_path / "y", tmp_path / "copy")

    (said,) = {report(*order, "y", "copy", tmp_path / "x")[1] for order in permutations("xyz")}

    page, summary = (tmp_path / "out/report.html").read_text(), (tmp_path / "summary.md").read_text()
    for text in said, page, summary:
        assert "7 nights, 2026-03-01 to 2026-03-07: 1 scenario(s) changed, 1 flaked, 1 got slower" in text
        assert "passed to failed on 2026-03-03 with 1.11.3" in text
        assert "1 of 14 (7.1%), first on 2026-03-02" in text
        assert "slower, 2.0 to 5.0 s" in text
    assert "<i>" not in page
    assert r"\<i\>\|x" in summary
    assert "1 of 14 (7.1%)" in report("out")[1]  # a merged run still holds its nights


def test_earlier_nights_leave_the_verdict_to_tonight(tmp_path, report):
    *before, tonight = nightly("F F P")
    saved(tmp_path / "before", *before), saved(tmp_path / "tonight", tonight), (tmp_path / "none").mkdir()

    assert report("before", "tonight")[0] == 1
    code, said = report("tonight", "--earlier", "before")
    assert (code, "failed to passed on 2026-03-03" in said) == (0, True)
    assert len(Run.load(tmp_path / "out").results) == 1
    code, said = report("tonight", "--earlier", "none")
    assert (code, "nights" in said.partition("Report of")[0]) == (0, False)
    assert report("tonight", "--earlier", "mistyped")[0] == 2


def test_results_of_the_first_format_are_a_night(tmp_path, report):
    old = Run.load(SAMPLES / "run-v1").results[0]
    new = replace(result(old.scenario), started_at=old.started_at + 24 * HOUR)
    assert f"{old.judgement.outcome} to passed" in report(SAMPLES / "run-v1", saved(tmp_path / "new", new))[1]
