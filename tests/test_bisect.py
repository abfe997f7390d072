import pytest
from runs import result

from drainproof import Inconclusive
from drainproof.gate import bisection
from drainproof.gate.bisection import Tally


def search(rates):
    """Each build shows the bug in that share of its attempts, or with None gives no verdict."""

    def try_build(position, attempts):
        rate = rates[position]
        return Tally() if rate is None else Tally(bad := round(rate * attempts), attempts - bad)

    return bisection.search(len(rates), try_build)


@pytest.mark.parametrize("first_bad", range(1, 9))
def test_it_finds_the_first_bad_build(first_bad):
    found = search([0] * first_bad + [1] * (9 - first_bad))
    assert (found.last_good, found.first_bad) == (first_bad - 1, first_bad)
    assert 0.98 <= found.confidence < 1


def test_a_racy_bug_gets_more_attempts():
    sure, racy = search([0, 0, 1]), search([0, 0, 0.2])
    assert racy.clean_attempts > 3 * sure.clean_attempts
    assert (racy.first_bad, racy.confidence >= 0.98) == (2, True)


def test_a_build_without_a_verdict_widens_the_answer():
    found = search([0, 0, None, 1, 1])
    assert (found.last_good, found.first_bad) == (1, 3)


@pytest.mark.parametrize(
    ("rates", "said"), [([0, 0], "nothing to look for"), ([1, 1], "no change"), ([None, 1], "no change")]
)
def test_both_ends_are_checked(rates, said):
    with pytest.raises(Inconclusive, match=said):
        search(rates)


@pytest.mark.parametrize(
    ("results", "hunted", "answer"),
    [
        ([result(), result(outcome="known", issue="x"), result(outcome="skipped")], [], "good"),
        ([result(outcome="failed"), result(outcome="inconclusive")], [], "bad"),
        ([result(), result(outcome="inconclusive")], [], "unknown"),
        ([result(outcome="skipped")], [], "unknown"),
        ([result(outcome="failed", issue="x")], ["x"], "bad"),
        ([result(outcome="failed")], ["x"], "unknown"),
    ],
)
def test_what_makes_a_build_bad(results, hunted, answer):
    assert bisection.answer(results, hunted) == answer


SCENARIOS = """
import pytest
pytestmark = pytest.mark.nomad(clients=1)
def test_good(cluster): pass
def test_bad(cluster): assert False
def test_unknown(cluster): pytest.skip("not here")
"""


@pytest.mark.parametrize(("selection", "code"), [("good", 0), ("bad", 1), ("unknown", 125), ("nothing", 128)])
def test_the_exit_codes_suit_git_bisect_run(drainproof, tmp_path, nomad, selection, code):
    (tmp_path / "test_mine.py").write_text(SCENARIOS)
    assert (
        drainproof("run", "--git-bisect", "test_mine.py", "-k", selection, "--nomad", nomad.path).returncode
        == code
    )


def test_it_names_the_release_with_a_real_fix(drainproof):
    done = drainproof(
        "bisect", "--bad", "1.5.0", "--good", "1.6.3", "--nomad", "1.5.6", "--bad-issue", "14348"
    )
    assert done.returncode == 0, done.output
    assert "the first good build is 1.5.6" in done.stdout
