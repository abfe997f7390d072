"""Chooses the scenarios of `-m quick` by set cover, and writes them to fixtures/quick.txt.

    python benchmarks/quick.py WHOLE --from RUN... --held-out RUN... [--add]

Each argument is a folder of artifacts. WHOLE is a run of the whole suite, and gives each scenario's cost.
The others are runs on old releases and on changed builds. A release's known issues are things to show,
and so is a development build that fails. The held-out runs only score the choice.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from drainproof.judging.results import Run
from drainproof.plugin.selection import quick_scenarios
from drainproof.reach import map as maps
from drainproof.support import places, versions

START = 10  # seconds that stand for the CPU of starting a cluster, which is what limits a run
LONGEST = 30 + START  # so that the last scenario to start still ends within the minute
DRAIN_CODE = ("nomad/drainer", "client/allocwatcher", "client/allocrunner", "client/allocrunner/taskrunner")
# Code that merely runs only breaks ties.
WORTH = {"known issues": 1.0, "changed builds": 0.7, "parts of the drain's code": 0.02}


def shown_in(folders):
    """By scenario: the kind and the name of each thing that it showed."""
    shown = defaultdict(set)
    for folder in folders:
        for result in Run.load(folder).results:
            if result.twist:
                continue
            if not versions.is_development(result.build.version):
                shown[result.scenario] |= {("known issues", name) for name in result.judgement.known_issues}
            elif result.judgement.outcome == "failed":
                shown[result.scenario].add(("changed builds", result.build.path))
    return shown


def add_code(shown):
    chart = maps.load(maps.BUNDLED)
    for who in chart.sets_in(path for package in DRAIN_CODE for path in chart.files_in(package)):
        for scenario in chart.names(who):
            shown[scenario].add(("parts of the drain's code", who))


def choose(costs, shown, budget, kept):
    """Again and again, the scenario that shows most that is new for what it costs."""
    chosen, covered = list(kept), set().union(*(shown[scenario] for scenario in kept))
    budget -= sum(costs.get(scenario, 0) for scenario in kept)

    def gain(scenario):
        return sum(WORTH[kind] for kind, _ in shown[scenario] - covered) / costs[scenario]

    while affordable := [s for s, cost in costs.items() if cost <= min(budget, LONGEST) and gain(s)]:
        chosen.append(best := max(affordable, key=gain))
        covered |= shown[best]
        budget -= costs[best]
    return chosen


def score(title, chosen, shown):
    covered, everything = (set().union(*(shown[s] for s in some)) for some in (chosen, list(shown)))
    for kind in WORTH:
        if total := sum(k == kind for k, _ in everything):
            print(f"{title}: {sum(k == kind for k, _ in covered)} of {total} {kind}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("whole", type=Path)
    parser.add_argument("--from", dest="runs", type=Path, nargs="+", required=True)
    parser.add_argument("--held-out", type=Path, nargs="+", default=[])
    parser.add_argument("--share", type=float, default=0.22, help="of the whole suite's cost")
    parser.add_argument("--add", action="store_true", help="to the present selection, whose runs may be gone")
    given = parser.parse_args()
    results = [result for result in Run.load(given.whole).results if result.judgement.outcome != "skipped"]
    costs, shown = {result.scenario: result.seconds + START for result in results}, shown_in(given.runs)
    add_code(shown)
    kept = quick_scenarios() if given.add else ()
    chosen = choose(costs, shown, given.share * sum(costs.values()), kept)

    header = "# The scenarios of `-m quick`. benchmarks/quick.py writes this file."
    (places.FIXTURES / "quick.txt").write_text("\n".join([header, *sorted(chosen)]) + "\n")
    print(f"{len(chosen)} of {len(costs)} scenarios")
    score("chosen from", chosen, shown)
    score("held out", chosen, shown_in(given.held_out))


if __name__ == "__main__":
    main()
