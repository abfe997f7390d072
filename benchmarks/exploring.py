"""Measures the explorer: how fast it plays, which known issues it meets, and what its learning is worth.

python benchmarks/exploring.py bugs [--minutes 5] [--seeds 1 2 3 4 5] [--blind] [--real-clients]
python benchmarks/exploring.py signals [--schedules 200] [--seeds 1 2]     on the twin alone

Every search starts from an empty corpus, and what is still running when its time is up does not count.
"""

import argparse
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from statistics import mean
from unittest import mock

from drainproof.backends.settings import Settings
from drainproof.diff import facts
from drainproof.explore import behaviours
from drainproof.explore.corpus import Corpus
from drainproof.explore.discoveries import Discoveries
from drainproof.explore.hunt import Hunt
from drainproof.explore.runner import Runner, each_of
from drainproof.explore.search import Search
from drainproof.explore.suspects import Suspects
from drainproof.judging.judge import Judge
from drainproof.nomad.builds import build
from drainproof.plugin import launch


def facts_of(timeline):
    found = (fact for each in facts.of(timeline).values() for fact in each)
    return {f"{fact.about}: {fact.value}" for fact in found if not isinstance(fact.value, float)}


SIGNALS = {
    "blind": lambda _: set(),
    "aims": lambda _: set(),
    "behaviours": behaviours.shown_by,
    "facts": facts_of,
}


def runner_for(given, name):
    (folder := given.artifacts / name).mkdir(parents=True)
    return Runner(Settings(), build.resolve(given.nomad), Judge.load(), given.workers, folder)


def bugs(given):
    counts = []
    for seed in given.seeds:
        runner = runner_for(given, f"seed-{seed}")
        corpus, found = Corpus(runner.folder / "corpus"), Discoveries(runner.folder, excuse_known=True)
        search = Search(
            corpus, seed, faults=given.faults, blind=given.blind, uses_twins=not given.real_clients
        )
        hunt, met, confirmed = Hunt(runner, search, corpus, found), Counter(), set()
        for attempt, _ in hunt.run(given.minutes * 60, given.minutes * 60):
            met.update(set(attempt.judgement.known_issues))
            confirmed.update(() if attempt.on_twin else attempt.judgement.known_issues)
        rate = (found.outcomes.total() + found.on_twins.total()) / given.minutes
        counts.append((rate, len(met), len(confirmed)))
        print(f"seed {seed}: {found}; on the twin: {dict(found.on_twins)}\n  met: {dict(met.most_common())}")
        print(f"  only on the twin: {sorted(met.keys() - confirmed)}")
        for new in (each for each in (*found.new, *hunt.suspects) if each.is_new):
            print(f"  new: {new.path}")
        print(
            "  {:.0f} a minute, {} known issues, {} of them on real clients".format(*counts[-1]), flush=True
        )
    means = map(mean, zip(*counts, strict=True))
    print("mean: {:.0f} a minute, {:.1f} known issues, {:.1f} of them on real clients".format(*means))


def signals(given):
    for seed in given.seeds:
        for name in given.signals:
            runner, met, began = runner_for(given, f"{name}-{seed}"), Counter(), time.monotonic()
            corpus, suspects = Corpus(runner.folder / "corpus"), Suspects(Discoveries(runner.folder, True))
            search = Search(corpus, seed, faults=given.faults, blind=name == "blind")
            schedules = each_of(islice(iter(search.for_twin, None), given.schedules))
            with mock.patch.object(behaviours, "shown_by", SIGNALS[name]):
                for attempt in runner.run(each_of([]), for_twins=schedules):
                    corpus.add(attempt)
                    met.update({f.known_issue or f.signature for f in attempt.judgement.findings})
                    suspects.hear(attempt)  # which keeps an example of each
            seconds = time.monotonic() - began
            print(
                f"{name}, seed {seed}: {len(met)} issues, {met.total()} times in {seconds:.0f} s", flush=True
            )
            print(f"  {dict(met.most_common())}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["bugs", "signals"])
    parser.add_argument("--minutes", type=float, default=5, help="for each search")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--nomad", default=build.PINNED)
    parser.add_argument("--schedules", type=int, default=200)
    parser.add_argument("--signals", nargs="+", choices=SIGNALS, default=list(SIGNALS))
    for flag in "--faults", "--blind", "--real-clients":
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--workers", type=int, default=launch.workers_for([1] * 1000))
    parser.add_argument("--artifacts", type=Path)
    given = parser.parse_args()
    given.artifacts = given.artifacts or Path(tempfile.mkdtemp(prefix="exploring-"))
    globals()[given.measure](given)


if __name__ == "__main__":
    main()
