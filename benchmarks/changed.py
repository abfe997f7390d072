"""Does `--changed`, given a commit that fixed or brought a bug, choose the scenario that shows that bug?

    python benchmarks/changed.py ~/nomad            # a clone, with its history
    python benchmarks/changed.py ~/nomad --tuning   # the commits on which the selection may be tuned

It only selects, as for two cores and 60 s, and runs nothing. The selection gets the diff without the commit's
message, and reads only the Go code in it. The map is of main, which has each commit's own lines, whereas a
new patch adds lines that no map has seen. So each diff is also scored with its added lines made strange.
"""

import argparse
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from drainproof.judging import known_issues
from drainproof.plugin import launch, selection
from drainproof.reach import budget, diffs, go, ranking
from drainproof.reach import map as maps
from drainproof.support import places

CORES, BUDGET = 2, 60


class Seconds(dict):
    def pytest_collection_finish(self, session):
        self.update({selection.scenario_id(item): selection.seconds_of(item) for item in session.items})


def unseen(patch):
    """Neither the added lines nor the added functions are in the map."""

    def strange(file):
        added, removed = ({go.declared(x.text) for x in file.lines if x.kind == kind} for kind in "+-")
        new = added - removed - {None}
        lines = [replace(x, function=f"new{x.function}") if x.function in new else x for x in file.lines]
        return replace(file, lines=[replace(x, text=f"{x.text};") if x.kind == "+" else x for x in lines])

    return replace(patch, files=[strange(file) for file in patch.files])


def place_of(issue, patch, chart, seconds):
    """Its scenario's rank, how many scenarios were chosen, and whether that is one of them."""
    scores = ranking.of(patch, chart).scores
    plain = {name: name.rpartition("[")[0] if selection.twist_in(name) else name for name in scores}
    ranked = ranking.in_order(scores, {name: [seconds[p]] for name, p in plain.items() if p in seconds})
    chosen = budget.fitting(ranked, BUDGET, CORES * launch.SCENARIOS_PER_CORE, CORES)
    rank = next((n for n, name in enumerate(ranked, 1) if issue.is_shown_by(name)), None)
    return rank, len(chosen), any(map(issue.is_shown_by, chosen))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clone", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--map", type=Path, default=maps.BUNDLED)
    given = parser.parse_args()
    commits = yaml.safe_load(Path(__file__).with_name("drain_commits.yaml").read_text())
    issues, chart, seconds = {i.id: i for i in known_issues.bundled()}, maps.load(given.map), Seconds()
    with redirect_stdout(None):
        pytest.main(["--collect-only", "-p", "no:terminal", str(places.SUITES)], plugins=[seconds])

    rows = []
    for entry in commits["tuning" if given.tuning else "held_out"]:
        commit, issue = entry["commit"], issues[entry.get("fixed") or entry["brought"]]
        text = subprocess.check_output(["git", "-C", given.clone, "diff", f"{commit}^", commit], text=True)
        patch = diffs.parse(text, commit)
        rows.append([place_of(issue, one, chart, seconds) for one in (patch, unseen(patch))])
        if given.tuning:
            ranks = "  ".join(f"{'ok  ' if hit else 'MISS'} {rank or '-':>3}" for rank, _, hit in rows[-1])
            print(f"{commit}  {ranks}  {issue.id}  {issue.shown_by}")
    for title, column in zip(
        ("As they are", "With their added lines unseen"), zip(*rows, strict=True), strict=True
    ):
        hits, chosen = sum(hit for _, _, hit in column), sum(count for _, count, _ in column) / len(column)
        print(f"{title}: {hits} of {len(column)}, with {chosen:.0f} of {len(seconds)} chosen on average")


if __name__ == "__main__":
    main()
