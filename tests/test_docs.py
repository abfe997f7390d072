"""Keeps the pages that restate the code in step with it."""

import fnmatch
import re
from pathlib import Path

import pytest
import track_record_page

from drainproof.judging import known_issues, rules
from drainproof.plugin import selection
from drainproof.support import places

ROOT = Path(__file__).parent.parent
CONTRACT = (ROOT / "docs" / "reference" / "contract.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_track_record_lists_the_bugs():
    assert track_record_page.PAGE.read_text() == track_record_page.text(), "run tests/track_record_page.py"


@pytest.mark.parametrize("issue", known_issues.load(), ids=lambda issue: issue.id)
def test_a_known_issue_names_things_that_exist(issue):
    # A wait that gives up has a name too.
    waits = [ROOT / "src" / "drainproof" / "scenario" / name for name in ("drain.py", "job.py")]
    suites = "".join(path.read_text() for path in (*waits, *places.SUITES.glob("*.py")))
    for signature in issue.signatures:
        if signature.rule:
            assert signature.rule in [rule.name for rule in rules.BUILT_IN]
        else:
            assert fnmatch.filter(re.findall(r'"([\w-]+)"', suites), signature.assertion)
    if issue.shown_by:
        file, _, test = issue.shown_by.partition("::")
        assert f"def {test.partition('[')[0]}(" in (ROOT / file).read_text()


def test_the_contract_states_every_rule_in_its_own_words():
    table = CONTRACT.partition("### Exceptions")[0]
    stated = re.findall(r"^\| `([a-z-]+)` \| (.*?) \|", table, re.MULTILINE)
    assert sorted(stated) == sorted((rule.name, rule.promise) for rule in rules.BUILT_IN)


def test_the_contract_names_every_suite_and_no_other():
    assert set(re.findall(r"`e2e/(\w+\.py)`", CONTRACT)) == {
        path.name for path in places.SUITES.glob("test_*.py")
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_name_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_quick_selection_names_scenarios_that_exist(pytester):
    items, _ = pytester.inline_genitems(places.SUITES, "--import-mode=importlib")

    marked = {selection.scenario_id(item) for item in items if item.get_closest_marker("quick")}
    assert marked == selection.quick_scenarios() != set()


def test_every_bundled_scenario_names_a_rule_to_exercise(pytester):
    items, _ = pytester.inline_genitems(
        places.SUITES, "-m", "opt_in or not opt_in", "--import-mode=importlib"
    )
    assert len(items) > 100
    assert [item.nodeid for item in items if not selection.needs_of(item).exercises] == []
