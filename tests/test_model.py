"""One fact of the model is changed, and all that asks the model has to follow."""

import json
import re

import pytest
from estates import SECOND, job, saved, task
from story import Story, broken_rules

from drainproof import cli, eventually
from drainproof.backends.settings import Settings
from drainproof.history.records import TaskSpec
from drainproof.model import stopping
from drainproof.nomad.builds import build
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs

TIMEOUT = 25  # of a main task and of its sidecar, which both have to be killed


@pytest.fixture
def stubborn(tmp_path):
    deaf = {"script": f"trap '' TERM INT; touch {tmp_path}/$NOMAD_TASK_NAME.up; exec sleep 3600"}
    deaf["KillTimeout"] = TIMEOUT * SECOND
    sidecar = task("sidecar", Lifecycle={"Hook": "prestart", "Sidecar": True}, **deaf)
    return saved(tmp_path, job("stubborn", tasks=[task(**deaf), sidecar]))


@pytest.fixture
def both_ways(monkeypatch):
    """An answer while sidecars stop last, and another once they stop with the main tasks."""

    def ask(question):
        before = question()
        monkeypatch.setattr(stopping, "turn", lambda task: 0 if task.leader else 1)
        return before, question()

    return ask


def test_the_rules_follow(both_ways):
    tasks = {"app": TaskSpec(kill_timeout=TIMEOUT)}
    tasks["sidecar"] = TaskSpec(kill_timeout=TIMEOUT, hook="prestart", sidecar=True)
    story = Story().job("web", tasks=tasks).running("w", "web", "a")
    story.change(9.9, "web", stopped=True).stop(10, "w")
    for name, at in ("app", 10), ("sidecar", 10 + TIMEOUT):
        over = at + TIMEOUT
        story.task(over, "w", name, state="dead", started_at=-9, killing_at=at, exited_at=over, killed=True)
    history = story.end(over, "w").history()

    assert both_ways(lambda: broken_rules(history)) == (set(), {"kill-timeout", "stop-order"})


def test_why_follows(both_ways, stubborn, tmp_path, monkeypatch, capsys, request):
    trial = Trial("model", Settings(), build.resolve(build.PINNED), Needs(clients=1), tmp_path / "cluster")
    request.addfinalizer(trial.close)
    cluster = trial.start()
    for name, value in trial._backend.endpoint().variables().items():
        monkeypatch.setenv(name, value)
    (node,) = cluster.nodes
    cluster.run(stubborn)
    eventually(lambda: len(list(tmp_path.glob("*.up"))) == 2)
    node.drain()

    def seconds_left():
        cli.main(["why", node.name])
        said = re.search(r"It is killed within (\d+) s", capsys.readouterr().out)
        return said and int(said[1])

    in_turn, together = both_ways(lambda: eventually(seconds_left))

    assert together <= TIMEOUT < in_turn <= 2 * TIMEOUT


def test_rehearse_follows(both_ways, stubborn, tmp_path, capsys):
    def drain_takes():
        cli.main(["rehearse", str(stubborn), "--drain=node-1", "--json", f"--artifacts={tmp_path / 'out'}"])
        return json.loads(capsys.readouterr().out)["drains"][0]["seconds"]

    in_turn, together = both_ways(drain_takes)

    assert TIMEOUT <= together < 2 * TIMEOUT <= in_turn
