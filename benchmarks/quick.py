"""Chooses the scenarios of `-m quick`, and writes them to fixtures/quick.txt.

    drainproof run --artifacts whole && python benchmarks/quick.py whole

It takes the scenario that catches the most regressions not yet caught for what it cost in that run, again
and again, until the budget is spent. The regressions are those of regressions.yaml, and the fixed bugs of the
track record. One of those counts for less: it is less like what a new patch breaks.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import yaml

from drainproof.judging import known_issues
from drainproof.judging.results import Run
from drainproof.support import places

WORTH = {"made-up": 1.0, "real": 0.4}


def catches():
    """The regressions that each scenario catches, and all that there are."""
    areas = yaml.safe_load(Path(__file__).with_name("regressions.yaml").read_text())
    catchers = {("made-up", r["change"]): r["caught_by"] for area in areas.values() for r in area}
    catchers |= {("real", i.id): [i.shown_by] for i in known_issues.bundled() if i.green and not i.racy}
    by_scenario = defaultdict(set)
    for regression, scenarios in catchers.items():
        for scenario in scenarios:
            by_scenario[scenario].add(regression)
    return by_scenario, set(catchers)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path, help="the artifacts of a whole run")
    parser.add_argument("--share", type=float, default=0.18, help="of that run's cost")
    given = parser.parse_args()
    results = [result for result in Run.load(given.run).results if result.judgement.outcome != "skipped"]
    costs = {result.scenario: result.seconds for result in results}
    budget, (caught_by, everything) = given.share * sum(costs.values()), catches()

    chosen, caught = [], set()

    def gain(scenario):
        return sum(WORTH[kind] for kind, _ in caught_by[scenario] - caught) / costs[scenario]

    while affordable := [scenario for scenario, cost in costs.items() if cost <= budget and gain(scenario)]:
        chosen.append(best := max(affordable, key=gain))
        caught |= caught_by[best]
        budget -= costs[best]

    header = "# The scenarios of `-m quick`. benchmarks/quick.py writes this file."
    (places.FIXTURES / "quick.txt").write_text("\n".join([header, *sorted(chosen)]) + "\n")
    print(f"{len(chosen)} of {len(costs)} scenarios")
    for kind in WORTH:
        print(f"{kind}: {sum(k == kind for k, _ in caught)} of {sum(k == kind for k, _ in everything)}")


if __name__ == "__main__":
    main()
