"""How many allocations each group had, and each job's evaluations, deployments and summary."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from drainproof.diff.fact import Fact
from drainproof.diff.facts.reading import Json, Reading, kind, yes
from drainproof.history.lives import Life
from drainproof.history.records import Deployment, Evaluation, JobKey

_QUIET = 3.0  # for so long before the end, and whatever was under way is being held

_COUNTED: dict[str, Callable[[Life], object]] = {
    "placed": lambda life: True,
    "marked for migration": lambda life: life.marked,
    "told to stop": lambda life: life.stopped,
    "lost": lambda life: life.lost,
}
# Whether these come depends on what happens to be under way.
_CHANCE_TRIGGERS = ("deployment-watcher", "queued-allocs", "max-plan-attempts", "failed-follow-up")


def facts(reading: Reading) -> Iterator[Fact]:
    for name, lives in reading.groups.items():
        yield from _counts(reading, name, lives)
    for key in reading.timeline.job_states:
        yield from _evaluations(reading, key)
    yield from _deployments(reading)
    for view in reading.views("jobs"):
        yield from _summary(reading, view)


def _is_under_way(reading: Reading, key: JobKey) -> bool:
    """Whether Nomad may yet place, mark or stop one of the job's allocations."""
    timeline = reading.timeline
    evaluations = {e.id: e.status for e in timeline.all(Evaluation) if e.job_key == key}
    deployments = {d.id: d.status for d in timeline.all(Deployment) if (d.namespace, d.job_id) == key}
    draining = {drain.node_id for drain in timeline.drains if not drain.end}
    return (
        "pending" in evaluations.values()
        or "running" in deployments.values()
        or any(
            life.last.status == "failed"
            or (life.last.live and (life.marked or life.placed.node_id in draining))
            for life in timeline.lives_of(key)
        )
    )


def _counts(reading: Reading, name: str, lives: list[Life]) -> Iterator[Fact]:
    timeline, first = reading.timeline, lives[0]
    under_way = _is_under_way(reading, first.placed.job_key)
    changed_at = max([*(s[-1].at for s in timeline.nodes.values()), *(life.last.at for life in lives)])
    # Where two nodes drain, the scheduler's choice of a node decides how often work moves.
    one_way = len({drain.node_id for drain in timeline.drains}) < 2 or kind(first) != "service"
    fact = partial(Fact, of=name, job_id=first.placed.job_id)
    steady = reading.calm and one_way
    for what, holds in _COUNTED.items():
        yield fact(
            f"The number of a {kind(first)} group's allocations that are {what}",
            value=sum(bool(holds(life)) for life in lives),
            steady=steady and not under_way,
            growing=under_way and changed_at > timeline.end.at - _QUIET,
        )
    if not under_way:
        live = sum(life.last.live for life in lives)
        about = f"The number of a {kind(first)} group's allocations that are left at the end"
        yield fact(about, value=live, steady=reading.calm and kind(first) == "service")
    # A paced batch may or may not slip in before a force.
    forced_at = min((drain.forced_from() for drain in timeline.drains), default=0)
    if marks := [life.drained.index for life in lives if life.drained and life.drained.at < forced_at]:
        about = f"The number of a {kind(first)} group's allocations that a drain marks at first"
        yield fact(about, value=marks.count(min(marks)), steady=steady)


def _evaluations(reading: Reading, key: JobKey) -> Iterator[Fact]:
    fact = partial(Fact, of=reading.job(key), steady=reading.calm, job_id=key[1])
    views = [v for v in reading.views("evaluations") if (v.get("Namespace"), v.get("JobID")) == key]
    for view in views:
        trigger = view.get("TriggeredBy")
        shown = {name: view[name] for name in ("Type", "Priority", "NodeID") if name in view}
        shown |= {"NodeID": "set"} if "NodeID" in shown else {}
        yield fact(f"An evaluation for {trigger}", value=reading.fields(shown))
        if view.get("Status") == "blocked":
            yield fact("A blocked evaluation", value=(reading.plain(view.get("StatusDescription", "")),))
        if trigger == "node-drain" and (failed := view.get("FailedTGAllocs")):
            shown = {"Nodes": next(iter(failed.values()))}
            why = reading.fields(shown, without=("AllocationTime", "CoalescedFailures", "ScoreMetaData"))
            yield fact(
                "Why the replacement for a drained allocation cannot be placed", value=why, steady=False
            )
    evaluations = [e for e in reading.timeline.all(Evaluation) if e.job_key == key]
    for index in {
        life.drained.index for life in reading.timeline.lives_of(key) if life.drained and evaluations
    }:
        made = tuple(sorted(e.trigger for e in evaluations if e.index == index))
        yield fact("The evaluations that come with the marks on a job's allocations", value=made)
    triggers = {e.trigger for e in evaluations}
    if triggers and not _is_under_way(reading, key):
        usual = tuple(sorted(triggers.difference(_CHANCE_TRIGGERS)))
        yield fact("The triggers of a job's evaluations", value=usual, steady=False)
        blocked = any(view.get("Status") == "blocked" for view in views)
        if views:
            yield fact("Whether a job is left with a blocked evaluation", value=yes(blocked), steady=False)


def _deployments(reading: Reading) -> Iterator[Fact]:
    for last in {d.id: d for d in reading.timeline.all(Deployment)}.values():
        of = f"{reading.job((last.namespace, last.job_id))}, version {last.job_version}"
        fact = partial(Fact, of=of, steady=reading.calm, job_id=last.job_id)
        if last.status in ("successful", "failed", "cancelled"):
            yield fact("The end of a deployment", value=(last.status,))
        if (view := reading.view("deployments", last.id)) and view.get("Status") == last.status:
            said = (reading.plain(view.get("StatusDescription", "")),)
            yield fact(
                f"The description of a deployment that is {last.status}",
                value=said,
                steady=reading.calm and last.status != "running",
            )
            if last.status == "successful":
                figures = reading.fields(view.get("TaskGroups", {}), without=("RequireProgressBy",))
                yield fact("The figures of a successful deployment", value=figures, steady=False)


def _summary(reading: Reading, view: Json) -> Iterator[Fact]:
    """The list of jobs was read a moment after that of allocations, so only a job at rest tells."""
    key = view.get("Namespace", ""), view.get("ID", "")
    lives = reading.timeline.lives_of(key)
    at_rest = all(life.ended or (life.last.live and life.last.status == "running") for life in lives)
    if not (lives and at_rest and reading.calm) or _is_under_way(reading, key):
        return
    fact = partial(Fact, steady=False, job_id=key[1])
    work = "with" if any(life.last.live for life in lives) else "without"
    about = f"The status of a {kind(lives[0])} job {work} allocations that run"
    yield fact(about, reading.job(key), (view.get("Status", ""),))
    for group, stated in view.get("JobSummary", {}).get("Summary", {}).items():
        real = Counter(life.last.status.title() for life in lives if life.placed.group == group)
        errors = {column: stated.get(column, 0) - real[column] for column in {*stated, *real}}
        wrong = tuple(sorted(f"{column} {error:+}" for column, error in errors.items() if error))
        yield fact("How a job's summary differs from its allocations", f"{reading.job(key)}.{group}", wrong)
