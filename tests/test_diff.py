"""`drainproof diff`, on recordings of one build and on doctored copies of them."""

import json
import re
from pathlib import Path

import pytest
from msgspec.structs import replace
from runs import one_move, result, saved

from drainproof.cli import main
from drainproof.history.file import History
from drainproof.history.records import Gap

HISTORIES = Path(__file__).parent / "histories"
TWINS = Path(__file__).parent / "samples" / "twins"  # two runs of each scenario on Nomad 1.11.3


def twin(name, run):
    return (TWINS / f"{name}-{run}.jsonl").read_text()


def without(pattern):
    return lambda text: "".join(line for line in text.splitlines(True) if not re.search(pattern, line))


def swap(pattern, new):
    return lambda text: re.sub(pattern, new, text)


@pytest.fixture
def diff(tmp_path, capsys):
    """Each side is a list of histories, or of their texts."""

    def run(baseline, candidate, *more):
        for side, histories in ("old", baseline), ("new", candidate):
            (tmp_path / side).mkdir(exist_ok=True)
            for number, history in enumerate(histories):
                path = tmp_path / side / str(number) / "history.jsonl"
                path.parent.mkdir(exist_ok=True)
                path.write_text(history) if isinstance(history, str) else history.save(path)
        code = main(["diff", str(tmp_path / "old"), str(tmp_path / "new"), *more])
        return code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", ["command", "volume"])
def test_two_runs_of_one_build_do_not_differ(diff, name):
    code, said = diff([twin(name, 1)], [twin(name, 2)])
    assert (code, "No change from Nomad 1.11.3" in said) == (0, True), said


@pytest.mark.parametrize(
    ("name", "doctor", "sentence"),
    [
        (
            "command",
            swap("is being migrated", "is lost"),
            "“alloc is being migrated” has become “alloc is lost”",
        ),
        (
            "command",
            swap(r',"previous_id":"[^"]*"', ""),
            "placed with the stop of a drained service allocation",
        ),
        ("command", swap("Waiting 20s", "Waiting 5s"), "The task event “Killing”"),
        ("command", swap('"what":"signal"', '"what":"signal","detail":"SIGHUP"'), "“signal SIGHUP”"),
        ("command", swap("Node drain complete", "Node drain over"), "The events of a node"),
        ("command", swap("have stopped", "are gone"), "What `nomad node drain` prints"),
        ("command", swap('"status":0', '"status":2'), "The exit code of `nomad node drain`"),
        ("command", swap("node-drain", "node-update"), "“node-drain” has become “node-update”"),
        ("command", swap(',"ignore_system":true', ""), "The states of a node"),
        ("command", swap('"Priority":50', '"Priority":1'), "“Priority: 50” has become “Priority: 1”"),
        ("command", swap("All tasks have completed", "Failed tasks"), "The description of an allocation"),
        ("volume", without("NodeUnstageVolume"), "“NodeUnstageVolume” is gone"),
    ],
)
def test_one_run_on_each_side_shows_a_change(diff, name, doctor, sentence):
    code, said = diff([twin(name, 1)], [doctor(twin(name, 2))])
    assert (code, sentence in said) == (1, True), said


def test_a_change_is_told_once_for_all_scenarios(diff):
    reworded = swap("is being migrated", "moves")
    _, said = diff(
        [twin(n, 1) for n in ("command", "volume")], [reworded(twin(n, 2)) for n in ("command", "volume")]
    )
    assert said.count("The reason for stopping a drained service allocation") == 1
    assert "and 1 more" in said


def test_what_the_baselines_own_runs_disagree_on_is_no_change(diff):
    first, second = (swap("is being migrated", word) for word in ("moves", "goes"))
    assert diff([twin("command", 1), first(twin("command", 2))], [second(twin("command", 2))])[0] == 0


def slow(seconds, **header):
    return one_move(completes=3.5 + seconds, **header).history(20)


def test_a_longer_wait_takes_eight_attempts_on_each_side(diff):
    code, said = diff([slow(0)] * 7, [slow(2)] * 7, "-v")
    assert (code, "May be luck" in said) == (0, True)
    code, said = diff([slow(0)] * 8, [slow(2)] * 8)
    assert (code, "to its drain's completion: it is now longer" in said) == (1, True)
    assert diff([slow(0)] * 8, [slow(2)] * 7 + [slow(0.3)])[0] == 0


def test_many_slow_scenarios_may_be_one_busy_machine(diff):
    old, new = ([slow(seconds, scenario=f"test{n}") for n in range(20)] for seconds in (0, 2))
    assert diff(old, new)[0] == 0


def test_new_wording_needs_no_more_attempts_if_many_disturbed_scenarios_have_it(diff):
    def disturbed(reason, count):
        stories = (one_move(scenario=f"test{n}").fault(-12, "gc") for n in range(count))
        histories = (story.history(20) for story in stories)
        return [
            History(
                h.header,
                [replace(r, why_stopped=reason) if hasattr(r, "desired") else r for r in h.records],
                h.end,
            )
            for h in histories
        ]

    assert diff(disturbed("moves", 3), disturbed("goes", 3))[0] == 0
    assert diff(disturbed("moves", 14), disturbed("goes", 14))[0] == 1


def test_a_scenario_that_ends_sooner_has_seen_less_and_nothing_else(diff):
    story = one_move()
    assert diff([story.history(20)], [story.history(2)])[0] == 0


def test_what_an_older_format_lacks_is_no_difference(diff):
    newer = without('"kind":"(view|answer|evaluation|process|fit|misfit)"')
    lacking = swap(r',"(why_stopped|evaluation_id|latest_event)":"[^"]*"|,"in_deployment":true', "")
    assert diff([lacking(newer(twin("command", 1)))], [twin("command", 2)])[0] == 0


def test_every_recording_of_every_format_can_be_compared(capsys):
    paths = {
        json.loads(path.read_text().partition("\n")[0])["version"]: path for path in HISTORIES.glob("*.jsonl")
    }
    assert len(paths) == 4
    for path in HISTORIES.glob("*.jsonl"):
        assert main(["diff", str(path), str(path)]) in (0, 3), capsys.readouterr()


def test_a_known_issue_explains_its_own_changes(diff):
    old = History.load(HISTORIES / "bug-26961.jsonl")
    second = {r.id for r in old.records if getattr(r, "previous_id", None)}
    records = [r for r in old.records if not second & {getattr(r, "id", ""), getattr(r, "allocation_id", "")}]
    new = History(replace(old.header, nomad_version="1.11.3"), records, replace(old.end, how="finished"))
    code, said = diff([old], [new])
    assert (code, "known issue 26961 goes" in said, "What the candidate changes" in said) == (
        1,
        True,
        False,
    ), said


@pytest.mark.parametrize(
    ("candidate", "code", "message"),
    [
        (list, 2, "there is no history.jsonl"),
        (lambda: [twin("volume", 2)], 2, "no scenario in common"),
        (lambda: [twin("command", 2)[:-40]], 2, "is truncated"),
        (lambda: [twin("command", 2), twin("command", 1).replace("1.11.3", "1.9.7")], 2, "several builds"),
        (lambda: [twin("command", 2).replace('"servers"', '"backend":"docker","servers"', 1)], 2, "docker"),
        (
            lambda: [twin("command", 2).replace('"finished"', '"inconclusive","message":"no"')],
            3,
            "was inconclusive",
        ),
        (lambda: [twin("command", 2).replace('"finished"', '"skipped"')], 3, "no scenario reached its end"),
    ],
)
def test_bad_input_is_never_no_change(diff, candidate, code, message):
    found, said = diff([twin("command", 1)], candidate())
    assert (found, message in said) == (code, True), said


def test_a_missing_folder_is_an_error(tmp_path, capsys):
    assert main(["diff", str(tmp_path / "nowhere"), str(tmp_path)]) == 2
    assert "nowhere" in capsys.readouterr().err


def test_a_gap_leaves_its_scenario_in_doubt(diff):
    assert diff([slow(0)], [one_move().add(Gap(at=1002, reason="lost")).history(20)])[0] == 3


@pytest.mark.parametrize("run", [{"problems": ("the run was interrupted",)}, {}], ids=["cut", "lost"])
def test_a_run_that_is_not_all_there_is_inconclusive(tmp_path, diff, run):
    saved(tmp_path / "new", result("story" if run else "another"), **run)
    assert diff([slow(0)], [slow(0)])[0] == 3


def test_nomads_words_cannot_steer_the_terminal_or_the_summary(tmp_path, diff, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    _, said = diff([twin("command", 1)], [twin("command", 2).replace("migrated", r"\u001b[2J<img>")])
    assert "\x1b" not in said
    assert r"\<img\>" in (tmp_path / "summary.md").read_text()
