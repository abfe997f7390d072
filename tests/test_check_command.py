"""`drainproof check` on whole, damaged and foreign files, and the command line around it."""

import pytest

from drainproof import cli
from drainproof.history.file import VERSION, History
from drainproof.history.records import End, Gap, Header, NodeState
from drainproof.nomad.builds import agent_log

HEADER = Header(at=1, version=VERSION, scenario="test_it", nomad_version="1.11.3")
NODE = NodeState(at=1, index=1, id="n", name="client-1", status="ready", eligible=True)
PANIC = "2024-01-02T03:04:05.000Z [INFO]  fine\n2024-01-02T03:0402 [INFO]  torn\npanic: oh no\ngoroutine 1"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "history.jsonl"
    History(HEADER, [NODE], End(at=9, how="finished")).save(path)
    return path


@pytest.mark.parametrize(
    ("records", "how", "outcome", "status"),
    [
        ([], "finished", "passed", 0),
        ([], "assertion", "failed", 1),
        (list(agent_log.notes("server-1", PANIC, since=0)), "finished", "failed", 1),
        ([Gap(at=2, reason="evicted")], "finished", "inconclusive", 3),
        ([], "skipped", "skipped", 3),
    ],
)
def test_exit_codes(path, capsys, records, how, outcome, status):
    History(HEADER, [NODE, *records], End(at=9, how=how)).save(path)

    assert cli.main(["check", str(path.parent)]) == status
    assert capsys.readouterr().out.startswith(f"{outcome}: test_it on Nomad 1.11.3")


def test_a_history_that_went_through_windows(path):
    path.write_bytes(path.read_text().replace("\n", "\r\n\r\n").encode("utf-8-sig"))

    assert cli.main(["check", str(path)]) == 0


DAMAGE = {
    "is empty": lambda whole: b"",
    "is truncated: its last line": lambda whole: whole.splitlines(keepends=True)[0],
    "is truncated: line 3": lambda whole: whole[:-5],
    "is damaged: line 2": lambda whole: whole.replace(b"\n", b"\nnonsense\n", 1),
    "has format version 99": lambda whole: b'{"kind": "new", "version": 99}\n',
    "holds more than one history": lambda whole: whole * 2,
    "is not a history: line 1": lambda whole: b"<html>\n",
    "is not UTF-8": lambda whole: b"\x1f\x8b\x08",
    "is not a Nomad version": lambda whole: whole.replace(b"1.11.3", b"latest"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_history_is_bad_input_and_does_not_hide_the_others(path, capsys, message):
    damaged = path.with_name("damaged.jsonl")
    damaged.write_bytes(DAMAGE[message](path.read_bytes()))

    assert cli.main(["check", str(damaged), str(path)]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert str(damaged) in printed.err
    assert "1 passed" in printed.out


def test_a_name_that_the_locale_cannot_print(path, drainproof):
    path.write_bytes(path.read_bytes().replace(b"test_it", "test_é".encode()))

    assert "passed: test_\\xe9" in drainproof("check", path, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_nothing_to_check_is_not_a_pass(tmp_path, capsys):
    assert cli.main(["check", str(tmp_path)]) == 2
    assert cli.main(["check", str(tmp_path / "missing")]) == 2
    assert "there is no history.jsonl" in capsys.readouterr().err


def test_a_misspelt_command_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["chekc"])
    assert "did you mean 'check'" in capsys.readouterr().err


@pytest.mark.parametrize("name", [name for name in cli.COMMANDS if name != "run"])
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main([name, "--help"])
    assert f"drainproof {name}" in capsys.readouterr().out
