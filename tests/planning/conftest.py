import json

import pytest

from drainproof.commands import plan as command


@pytest.fixture
def arguments(tmp_path):
    """Saves a snapshot and its budgets, and gives the options that name them."""

    def saved(snapshot, *options, budgets=(), accepted=()):
        snapshot.save(tmp_path / "fleet.json")
        (tmp_path / "budgets.yaml").write_text(json.dumps({"budgets": budgets, "accepted": accepted}))
        return [f"--from={tmp_path}/fleet.json", f"--budgets={tmp_path}/budgets.yaml", *options]

    return saved


@pytest.fixture
def case(arguments):
    return lambda *given, **file: command._case(command._parser().parse_args(arguments(*given, **file)))


@pytest.fixture
def plan(drainproof, arguments):
    def run(*given, **file):
        done = drainproof("plan", "--json", "--artifacts=out", *arguments(*given, **file), timeout=600)
        print(done.stderr)
        done.answer = json.loads(done.stdout)
        assert done.returncode == {"complete": 0, "blocked": 1, "inconclusive": 3}[done.answer["verdict"]]
        return done

    return run
