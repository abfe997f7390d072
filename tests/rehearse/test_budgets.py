"""`rehearse` with budgets. Each rehearsal has a real server."""

from estates import SECOND, job, listed, must, saved

TOLD = "--start-time=20s", "--stop-time=0s", "--drain=node-1"


def test_budgets_from_a_file_and_from_meta(rehearse, drainproof, tmp_path):
    (tmp_path / "budgets.yaml").write_text(
        "budgets: [{job: 'raft*', min_available: 2}, {job: wiki, max_outage: 1m}]"
    )
    jobs = job("raft", 3, parallel=2), job("raft-mended", 3), job("wiki"), job("single")
    brief = job("brief", Meta={"max_outage": "5s"})

    done = rehearse(*jobs, brief, *TOLD, "--budgets=budgets.yaml")

    found = {name: set(findings) for name, findings in done.found.items() if findings}
    assert found == {"raft": {"budget"}, "single": {"outage"}, "brief": {"outage"}}
    assert "Lower migrate's max_parallel to 1" in done.found["raft"]["budget"]
    stray = drainproof("rehearse", saved(tmp_path, job("raft")), "--budgets=budgets.yaml")
    assert (stray.returncode, "the budget for job wiki." in stray.stderr) == (2, True)


def test_written_budgets_are_red_only_for_what_gets_worse(rehearse, tmp_path):
    cache = job("cache", 2, group={"EphemeralDisk": {"Sticky": True}})
    pinned = job("pinned", Constraints=must("${node.unique.name}", "node-1"))
    (tmp_path / "fleet.yaml").write_text("nodes: [{name: node, count: 3}]")
    terms = "--fleet=fleet.yaml", *TOLD

    written = rehearse(cache, pinned, job("single"), job("web", 2), *terms, "--write-budgets=budgets.yaml")

    assert written.answer["verdict"] == "safe"
    assert (tmp_path / "budgets.yaml").read_text().partition("accepted:\n")[2].splitlines() == [
        "  - {job: cache, group: app, findings: [disk-lost]}",
        "  - {job: pinned, group: app, findings: [outage, unplaceable]}",
        "  - {job: single, group: app, findings: [outage], max_outage: 40s}",
    ]
    slower = "--start-time=single=1m"
    worse = rehearse(cache, pinned, job("single"), job("web", 1), *terms, slower, "--budgets=budgets.yaml")
    assert "UNSAFE: 2 of 4" in worse.stderr
    assert {name for name, findings in worse.found.items() if "outage" in findings} == {"single", "web"}


def test_writing_does_not_loosen_a_budget_that_someone_stated(rehearse):
    done = rehearse(job("pair", 2, Meta={"min_available": "100%"}), *TOLD, "--write-budgets=budgets.yaml")

    assert (done.answer["verdict"], set(done.found["pair"])) == ("unsafe", {"budget"})


def test_room_for_the_slowest_guess_hides_no_longer_outage(rehearse, tmp_path):
    rehearse(job("single"), "--drain=node-1", "--write-budgets=budgets.yaml")
    assert "max_outage: 7m, likely_outage: " in (tmp_path / "budgets.yaml").read_text()

    lingers = job("single", group=listed(ShutdownDelay=60 * SECOND))
    done = rehearse(lingers, "--drain=node-1", "--budgets=budgets.yaml")

    assert (done.answer["verdict"], set(done.found["single"])) == ("unsafe", {"outage"})
