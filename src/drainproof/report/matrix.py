"""Results arranged by scenario and build."""

from collections import Counter
from dataclasses import dataclass, field

from drainproof.judging.findings import OUTCOMES
from drainproof.judging.results import Issue, Result, Run
from drainproof.support.builds import Build

# A cell's status is an outcome or `flaky`. The worst comes first.
STATUSES = ("failed", "flaky", "inconclusive", "known", "skipped", "passed")


@dataclass(eq=False)
class Column:
    """One binary on one kind of cluster."""

    build: Build
    setup: str
    label: str = ""
    cells: dict[str, "Cell"] = field(default_factory=dict)

    @property
    def results(self) -> list[Result]:
        return [result for cell in self.cells.values() for result in cell.results]


@dataclass(eq=False)
class Cell:
    """Every attempt at one scenario in one column."""

    scenario: str
    column: Column
    results: list[Result] = field(default_factory=list)

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.judgement.outcome for result in self.results)

    @property
    def status(self) -> str:
        """Attempts that never ran make nothing flaky, but neither do they let it pass."""
        if len({result.judgement.outcome for result in self.results if result.ran}) > 1:
            return "flaky"
        return min(self.counts, key=STATUSES.index)

    @property
    def rate(self) -> str:
        """Such as `3 of 5 passed, 2 failed`."""
        counts = self.counts
        others = [f"{counts[outcome]} {outcome}" for outcome in OUTCOMES[1:] if counts[outcome]]
        return ", ".join([f"{counts['passed']} of {len(self.results)} passed", *others])


@dataclass
class Sighting:
    """One known issue in the columns that showed it, or in those that should have and did not."""

    id: str
    issue: Issue
    labels: list[str] = field(default_factory=list)
    seen: int = 0  # results that show it
    missed: int = 0  # results that should have, and do not

    @property
    def headline(self) -> str:
        where = f"on {', '.join(self.labels)}"
        if self.seen:
            missed = f", but not in {self.missed} other(s) written to show it" if self.missed else ""
            return f"Known issue {self.id} was seen {where} in {self.seen} run(s){missed}"
        said = f"Known issue {self.id} did not reproduce {where} in {self.missed} run(s)"
        if self.issue.racy:
            return f"{said}. It is racy, so that alone shows no fix: try it many times with --repeat"
        return f"{said}. It seems to be fixed there"


class Matrix:
    def __init__(self, run: Run) -> None:
        self.run = run
        columns: dict[tuple[str, ...], Column] = {}
        for result in run.results:
            column = columns.setdefault(column_key(result), Column(result.build, result.setup))
            cell = column.cells.setdefault(result.scenario, Cell(result.scenario, column))
            cell.results.append(result)
        self.columns = sorted(columns.values(), key=lambda column: (column.build.release, column.setup))
        namesakes = Counter((column.build.version, column.setup) for column in self.columns)
        for column in self.columns:
            version = column.build.version
            notes = [column.setup, column.build.sha256[:8] if namesakes[version, column.setup] > 1 else ""]
            column.label = f"{version} ({', '.join(filter(None, notes))})" if any(notes) else version
        self.scenarios = sorted({result.scenario for result in run.results})
        self.cells = [cell for scenario in self.scenarios for cell in self.row(scenario)]

    def row(self, scenario: str) -> list[Cell]:
        return [column.cells[scenario] for column in self.columns if scenario in column.cells]

    def sightings(self) -> list[Sighting]:
        """Those that did not reproduce come first."""
        found: dict[tuple[bool, str], Sighting] = {}
        for column in self.columns:
            judgements = [result.judgement for result in column.results]
            seen = Counter(name for judgement in judgements for name in judgement.known_issues)
            missed = Counter(name for judgement in judgements for name in judgement.not_reproduced)
            for name in seen | missed:
                issue = self.run.known_issues.get(name, Issue())
                sighting = found.setdefault((name in seen, name), Sighting(name, issue))
                sighting.labels.append(column.label)
                sighting.seen += seen[name]
                sighting.missed += missed[name]
        return [found[key] for key in sorted(found)]

    def untested(self) -> list[str]:
        """A sentence for each column that skipped all it had. One shard of several may rightly do so."""
        indexes = {shard.index for shard in self.run.shards}
        if any(shard.count > len(indexes) for shard in self.run.shards):
            return []
        idle = [c for c in self.columns if all(r.judgement.outcome == "skipped" for r in c.results)]
        places = [""] if idle and idle == self.columns else [f" on {column.label}" for column in idle]
        return [f"Nothing was tested{where}: every scenario was skipped." for where in places]

    def skips(self) -> Counter[str]:
        judgements = (result.judgement for result in self.run.results)
        return Counter(judgement.reason for judgement in judgements if judgement.outcome == "skipped")


def column_key(result: Result) -> tuple[str, ...]:
    return result.build.version, result.build.sha256, result.setup


def tally(results: list[Result]) -> str:
    counts = Counter(result.judgement.outcome for result in results)
    unrun = sum(not result.ran for result in results)
    said = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)
    return f"{said} ({unrun} never ran)" if unrun else said
