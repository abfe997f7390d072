"""The same six scenarios pass on each kind of local cluster."""

import re

import pytest
from staging import assert_nowhere


@pytest.mark.parametrize("profile", ["dev", "secure"])
def test_the_core_suites_pass(drainproof, profile):
    done = drainproof("run", "-m", "core", "--cluster", profile, "-n3", timeout=600)
    assert "6 passed, 0 failed, 0 known, 0 skipped, 0 inconclusive" in done.output, done.output


def test_no_token_of_a_secured_cluster_reaches_an_artifact(drainproof, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pathlib\n"
        "def test_it(cluster):\n"
        "    token = cluster._backend.endpoint().token\n"
        "    pathlib.Path('token').write_text(token)\n"
        "    print(token)\n"
        "    assert token == 'leaked'\n"
    )

    done = drainproof("run", "test_it.py", "-n0", "--cluster", "secure", "--artifacts", "out")

    token = (tmp_path / "token").read_text()
    assert (done.returncode, bool(re.fullmatch(r"[0-9a-f-]{36}", token))) == (1, True), done.output
    assert_nowhere(token, tmp_path / "out", done.output)
