"""How often `drainproof diff` finds a change between two runs of one build, where there is none to find.

Make the runs with `drainproof run --artifacts FOLDER`. Seven give 21 comparisons.
"""

import argparse
from collections import Counter
from itertools import combinations
from pathlib import Path

from drainproof.diff import changes, words
from drainproof.diff.attempt import Attempt
from drainproof.history import file
from drainproof.judging.judge import Judge


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="the artifacts of one run")
    folders, judge = parser.parse_args().folders, Judge.load()
    runs = {
        folder: changes.by_scenario(Attempt.load(path, judge) for path in file.found_in(folder))
        for folder in folders
    }
    if len({a.header.nomad_sha256 for run in runs.values() for found in run.values() for a in found}) > 1:
        parser.error("the runs are of several builds")

    counts: Counter[str] = Counter()
    varying: Counter[str] = Counter()
    for (first, old), (second, new) in combinations(runs.items(), 2):
        found = changes.find(old, new, judge.known_issues)
        false = [change for change in found if change.is_shown]
        for change in false:
            print(f"{first} against {second}: {words.describe(change)}\n")
        common = [name for name in old.keys() & new.keys() if old[name][0].comparable]
        counts["comparisons"] += bool(common)
        counts["with a false change"] += bool(false)
        counts["pairs of scenarios"] += len(common)
        counts["that the gate would run again"] += len({name for c in found for name in c.scenarios})
        counts["facts"] += sum(len(old[name][0].facts.keys() & new[name][0].facts.keys()) for name in common)
        varying.update(change.shift.about for change in found for _ in change.scenarios)
    for about, count in varying.most_common():
        print(f"{count:5} times: {about}")
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    return bool(counts["with a false change"])


if __name__ == "__main__":
    raise SystemExit(main())
