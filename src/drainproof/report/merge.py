"""Makes one run of several."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.judging.results import NAME, Result, Run
from drainproof.report import patch
from drainproof.report.matrix import column_key


def load(places: Iterable[Path]) -> dict[Path, Run]:
    """Every run in or below these folders, once and the earliest first, as in `load([Path("runs")])`."""
    folders = {folder.resolve(): folder for place in places for folder in _runs_in(place)}
    runs = {folder: Run.load(folder) for _, folder in sorted(folders.items())}
    for folder, run in runs.items():
        if not (run.results or run.problems or run.shards):
            raise BadInput(f"{folder / NAME} holds no results")
    return dict(sorted(runs.items(), key=lambda entry: entry[1].started_at))


def _runs_in(place: Path) -> list[Path]:
    if place.name == NAME and place.is_file():
        return [place.parent]
    if not place.is_dir():
        raise BadInput(f"there is no folder at {place}")
    if found := [path.parent for path in place.rglob(NAME)]:
        return found
    raise BadInput(f"there is no {NAME} in or below {place}")


def merge(runs: dict[Path, Run], target: Path) -> Run:
    """`runs` are by the folder that each came from, and the new one belongs in `target`."""
    unique: dict[object, Result] = {}
    for source, run in runs.items():
        for result in run.results:
            folder = result.folder and os.path.relpath((source / result.folder).resolve(), target.resolve())
            # A run may be here twice: by itself, and as part of an earlier merge.
            key = result.scenario, column_key(result), result.started_at or object()
            unique.setdefault(key, replace(result, folder=folder))
    started_at = min(run.started_at for run in runs.values())
    return Run(
        started_at=started_at,
        seconds=round(max(run.started_at + run.seconds for run in runs.values()) - started_at, 2),
        narrowed_by=tuple(dict.fromkeys(word for run in runs.values() for word in run.narrowed_by)),
        problems=tuple(dict.fromkeys(problem for run in runs.values() for problem in run.problems)),
        known_issues={name: issue for run in runs.values() for name, issue in run.known_issues.items()},
        coverage=tuple({found.folder: found for run in runs.values() for found in run.coverage}.values()),
        patch=patch.merged([run.patch for run in runs.values() if run.patch]),
        shards=tuple({repr(shard): shard for run in runs.values() for shard in run.shards}.values()),
        results=list(_renumbered(unique.values())),
    )


def _renumbered(results: Iterable[Result]) -> Iterable[Result]:
    attempts: Counter[object] = Counter()
    for result in results:
        cell = result.scenario, column_key(result)
        attempts[cell] += 1
        yield replace(result, attempt=attempts[cell])
