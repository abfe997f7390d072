"""Makes runs from stories, for the tests of the reports and of the gate."""

import hashlib
import itertools
import os
import shutil
from calendar import timegm

import pytest
from msgspec.structs import replace
from story import EPOCH, Story

from drainproof.history.records import AgentNote, CsiNote, Measurement, NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging import figures
from drainproof.judging.findings import OUTCOMES, Finding, Judgement
from drainproof.judging.judge import Judge
from drainproof.judging.results import Result, Run
from drainproof.report import terminal
from drainproof.support.builds import Build

_clock = itertools.count(1)


def tool(name):
    if path := shutil.which(name):
        return path
    if os.environ.get("DRAINPROOF_REQUIRE_REPORT_TOOLS"):
        pytest.fail(f"{name} is not on PATH, though DRAINPROOF_REQUIRE_REPORT_TOOLS is set")
    pytest.skip(f"needs {name} on PATH")


def build(version="1.11.3"):
    return Build(version, version, "/opt/nomad", hashlib.sha256(version.encode()).hexdigest())


def result(
    scenario="a.py::test", outcome="passed", version="1.11.3", *, issue=None, missed=(), reason="", **more
):
    finding = Finding(source="rule", name="some-rule", message="it broke", known_issue=issue)
    findings = (finding,) if outcome in ("failed", "known") else ()
    judgement = Judgement(outcome=outcome, findings=findings, not_reproduced=missed, reason=reason)
    return Result(
        scenario=scenario, build=build(version), judgement=judgement, started_at=next(_clock), **more
    )


def nightly(story, versions=None, drains=None, **more):
    """Results from 2026-03-01 on. `PF - K` is a pass and a failure, a night off, and then a known issue."""
    outcomes = {outcome[0].upper(): outcome for outcome in OUTCOMES}
    return [
        replace(
            result(outcome=outcomes[letter], version=versions[n] if versions else "1.11.3", **more),
            started_at=timegm((2026, 3, 1, 3, attempt, 0)) + n * 86400,
            figures=figures.Figures(drain=drains[n] if drains else None),
        )
        for n, night in enumerate(story.split())
        for attempt, letter in enumerate(night.strip("-"))
    ]


def recorded(folder, story, name="story", until=8, **end):
    """Saves a story's history under `folder`, and returns its result."""
    history = story.history(until, **end)
    (folder / name).mkdir(parents=True)
    history.save(folder / name / "history.jsonl")
    timeline = Timeline(history)
    judgement = Judge(Judge.load().rules)(timeline)
    return replace(
        result(history.header.scenario, version=history.header.nomad_version),
        judgement=judgement,
        explanation=terminal.explain(judgement, timeline),
        figures=figures.of(timeline),
        folder=name,
    )


def saved(folder, *results, **run):
    Run(results=list(results), **run).save(folder)
    return folder


def one_move(job="web", *, completes=3.5, **header):
    """Its task stops at 3 s, and the replacement's starts at 4 s."""
    story = (
        Story(**header).job(job).running("old", job, "a", slot=0).drain(0, "a", deadline=6).evict(1, "old")
    )
    story.place(1.02, "new", job, "b", slot=0, previous_id="old")
    steps = [(completes, lambda: story.complete(completes, "a")), (3, lambda: story.end(3, "old"))]
    for _, step in sorted(steps, key=lambda step: step[0]):
        step()
    return story.start(4, "new")


def crowd(allocations=100, nodes=20):
    """Half of the nodes drain, and complete too early. It also has one of every other kind of mark."""
    story, half = (
        Story(scenario="crowd.py::test").job("web", count=allocations, max_parallel=allocations),
        nodes // 2,
    )
    for n in range(nodes):
        story._put(
            -20, NodeState(at=0, index=0, id=f"n{n}", name=f"client-{n}", status="ready", eligible=True)
        )
    for n in range(half):
        story.drain(n / half, f"n{n}", deadline=60).complete(2.5, f"n{n}")
    for n in range(allocations):
        at = 1 + n / allocations
        story.running(f"old{n}", "web", f"n{n % half}", slot=n).evict(at, f"old{n}").end(at + 2, f"old{n}")
        story.place(at + 0.1, f"new{n}", "web", f"n{half + n % half}", slot=n, previous_id=f"old{n}")
        story.start(at + 3, f"new{n}")
    call = {"call": "NodeUnpublishVolume", "plugin_allocation_id": "p", "node_id": "n0", "volume": "data"}
    story.add(CsiNote(at=EPOCH + 3, phase="begin", **call))
    story.add(Measurement(at=EPOCH + 6, name="HTTP outage", value=1.25))
    story.add(AgentNote(at=EPOCH + 5, agent="client-3", what="panic", text="panic: nil map\ngoroutine 1"))
    return story.fault(5, "freeze", "server-1").fault(5.5, "thaw", "server-1").fault(6, "gc")
