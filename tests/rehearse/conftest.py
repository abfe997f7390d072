import json

import pytest
from estates import saved


@pytest.fixture
def rehearse(drainproof, tmp_path):
    """Jobs among the arguments are saved first. Gives the answer, with each job's findings by name."""

    def run(*arguments):
        given = [saved(tmp_path, a) if isinstance(a, dict) else a for a in arguments]
        done = drainproof("rehearse", "--json", "--artifacts", "out", *given)
        assert done.stdout, done.output
        done.answer = json.loads(done.stdout)
        done.groups = {group["job"]: group for group in done.answer["groups"]}
        done.found = {j: {f["name"]: f["message"] for f in g["findings"]} for j, g in done.groups.items()}
        assert done.returncode == {"safe": 0, "unsafe": 1, "inconclusive": 3}[done.answer["verdict"]]
        print(done.stderr)
        return done

    return run
