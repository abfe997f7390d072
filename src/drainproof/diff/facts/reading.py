"""A history, with names for its parts that are the same in every run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any

from drainproof.diff.fact import Steps
from drainproof.history.lives import Life
from drainproof.history.records import AgentNote, Deployment, Fault, JobKey, JobState, View
from drainproof.history.timeline import Timeline

Json = Mapping[str, Any]

_SUFFIX = re.compile(r"-[0-9a-f]{6}(?![0-9a-z])")  # that makes the id of a job or a plugin unique
_MASKS = [
    (re.compile(pattern), mask)
    for pattern, mask in (
        (r"2\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*(Z| ?[+-][\d:]{4,5}( [A-Z]+)?)?", "TIME"),
        (r"/(dispatch|periodic)-\d+(-[0-9a-f]{8})?", r"/\1"),
        (r"[^\s\"'=:]*/drainproof-[0-9a-f]+", "FOLDER"),
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{8}\b", "ID"),
        (r"\b\d+(\.\d+){3}(:\d+)?", "ADDRESS"),
        (r"\b[\d.hms]+ (ago|from now)", r"SOME TIME \1"),
        (r"\b(\d+m)?\d+\.\d{3,}m?s\b", "SOME TIME"),  # with jitter
        (r"(?<=\w)\[\d+\]", "[N]"),
        (r"\s+", " "),
    )
]


class Reading:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.lives = list(timeline.lives.values())
        self._views: dict[str, list[Json]] = defaultdict(list)
        for view in timeline.all(View):
            self._views[view.source].append(view.fields)
        self._by_id = {(source, v.get("ID")): v for source, views in self._views.items() for v in views}

        self._jobs: dict[str, str] = {}
        namesakes: Counter[str] = Counter()
        for job_id in dict.fromkeys(job_id for _, job_id in timeline.job_states):
            namesakes[name := _masked(job_id)] += 1
            self._jobs[job_id] = name if namesakes[name] == 1 else f"{name}#{namesakes[name]}"
        self._names = {
            form: name
            for ids in (
                {node_id: timeline.node_name(node_id) for node_id in timeline.nodes},
                {life.placed.id: self.group(life) for life in self.lives},
            )
            for full, name in ids.items()
            for form in (full, full[:8])
        }

    def views(self, source: str) -> list[Json]:
        return self._views.get(source, [])

    def view(self, source: str, object_id: str) -> Json | None:
        return self._by_id.get((source, object_id))

    @cached_property
    def crashes(self) -> set[str]:
        return {note.what for note in self.timeline.all(AgentNote) if note.what in ("panic", "exit")}

    @cached_property
    def calm(self) -> bool:
        """No fault, crash, purge, lost node or failed deployment. Otherwise much depends on the moment."""
        statuses = {state.status for states in self.timeline.nodes.values() for state in states}
        disturbed = self.timeline.header.twist or self.timeline.all(Fault)
        failed = any(deployment.status == "failed" for deployment in self.timeline.all(Deployment))
        purged = any(job.purged for job in self.timeline.all(JobState))
        return not (disturbed or failed or self.crashes or purged) and statuses <= {"ready", "initializing"}

    @cached_property
    def groups(self) -> dict[str, list[Life]]:
        found = defaultdict(list)
        for life in self.lives:
            found[self.group(life)].append(life)
        return found

    @cached_property
    def successors(self) -> dict[str, list[Life]]:
        """By the id of the allocation that they replace."""
        found = defaultdict(list)
        for life in self.lives:
            found[life.placed.previous_id or ""].append(life)
        return found

    def job(self, key: JobKey) -> str:
        namespace, job_id = key
        name = self._jobs.get(job_id) or _masked(job_id)
        return name if namespace == "default" else f"{namespace}/{name}"

    def group(self, life: Life) -> str:
        return f"{self.job(life.placed.job_key)}.{life.placed.group}"

    def plain(self, text: object) -> str:
        """Nomad's words, without what differs from run to run."""
        known = re.sub(r"\b[0-9a-f]{8}[0-9a-f-]*", lambda id_: self._names.get(id_[0], id_[0]), str(text))
        return _masked(known)

    def fields(self, data: Json, *, without: Iterable[str] = ()) -> Steps:
        """Such as `LastDrain.Status: complete`, for each value at any depth."""
        return tuple(sorted(self.plain(f"{path}: {value}") for path, value in _leaves(data, {*without})))


def role(life: Life) -> str:
    """Such as `a drained batch allocation`."""
    what = "lost" if life.lost else "drained" if life.marked else "stopped" if life.stopped else "remaining"
    return f"a {what} {kind(life)} allocation"


def kind(life: Life) -> str:
    return "plugin" if life.job and life.job.plugin else life.job_type


def once(steps: Iterable[str]) -> Steps:
    """A step that comes several times in a row counts once."""
    return tuple(step for step, _ in groupby(steps))


def yes(truth: object) -> Steps:
    return ("yes" if truth else "no",)


def _masked(text: str) -> str:
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    return _SUFFIX.sub("", text).strip()


def _leaves(data: Json, without: set[str]) -> Iterator[tuple[str, object]]:
    for name, value in data.items():
        if name in without or name.endswith("Index"):
            continue
        if isinstance(value, Mapping):
            yield from ((f"{name}.{path}", leaf) for path, leaf in _leaves(value, without))
        else:
            yield name, len(value) if isinstance(value, list) else "true" if value is True else value
