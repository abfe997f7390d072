"""An outage is the time in which callers are not served."""

import pytest
from estates import SECOND, job, listed, must, saved, task


def test_it_runs_from_leaving_discovery_until_the_checks_pass(rehearse):
    delay = {"ShutdownDelay": 20 * SECOND}
    of_the_task = {"Networks": listed()["Networks"]}
    cleans_up = task("after", Lifecycle={"Hook": "poststop"})

    done = rehearse(
        job("group-delay", group=listed(**delay)),
        job("task-delay", tasks=[task(Services=listed()["Services"], **delay)], group=of_the_task),
        job("listed-meanwhile", tasks=[task(Services=listed()["Services"])], group=of_the_task | delay),
        job("unlisted", group=delay),
        job("checked", group=listed(checked=True)),
        job("tidy", tasks=[task(KillTimeout=20 * SECOND), cleans_up]),
        *("--drain=node-1", "--start-time=40s", "--stop-time=tidy:after=30s", "--stop-time=10s"),
        "--start-time=unl*=2m",
    )

    outages = {name: group["outage_seconds"] for name, group in done.groups.items()}
    assert outages == pytest.approx(
        {
            "group-delay": 65,
            "task-delay": 65,
            "listed-meanwhile": 45,
            "unlisted": 125,
            "checked": 45,
            "tidy": 80,
        },
        abs=3,
    )
    assert any("system gc` while task-delay, tidy stops" in said for said in done.answer["assumed"])


def test_a_system_job_that_drops_to_none_is_out_until_its_node_is_back(rehearse):
    pinned = job("ingress", type="system", Constraints=must("${attr.unique.hostname}", "edge"))

    done = rehearse(pinned, job("agent", type="system"), "--max-outage=1h")

    assert done.found["agent"] == {}
    assert "until node-1 is back" in done.found["ingress"]["outage"]


def test_a_pinned_job_is_out_for_the_downtime(rehearse):
    pinned = [job(name, Constraints=must("${attr.unique.hostname}", "edge")) for name in ("db", "wiki")]

    done = rehearse(
        *pinned,
        "--drain=node-1",
        "--downtime=5m",
        "--start-time=wiki=2m",
        "--start-time=1s",
        "--max-outage=6m",
    )

    outages = {name: group["outage_seconds"] for name, group in done.groups.items()}
    assert outages == pytest.approx({"db": 302, "wiki": 421}, abs=5)
    assert "outage" not in done.found["db"]
    assert "for 7 min, until node-1 is back" in done.found["wiki"]["outage"]


def test_a_time_for_no_job_is_refused(drainproof, tmp_path):
    done = drainproof("rehearse", saved(tmp_path, job("web")), "--stop-time=web:ap=3s")

    assert (done.returncode, "web:ap" in done.stderr) == (2, True)
