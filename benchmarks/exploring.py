"""Measures the explorer: what its learning is worth, and which of the track record's bugs it finds.

python benchmarks/exploring.py behaviours [--minutes 10] [--seeds 1 2 3]   guided against blind
python benchmarks/exploring.py bugs [--minutes 10] [--nomad 1.11.3 1.5.0]  one hunt on each release
python benchmarks/exploring.py stability [--schedules 20]                  what a replay adds to the count

Every search starts from an empty corpus, and what is still running when its time is up does not count.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from drainproof.backends.settings import Settings
from drainproof.explore.corpus import Corpus
from drainproof.explore.discoveries import Discoveries
from drainproof.explore.generate import generate
from drainproof.explore.runner import Runner, each_of
from drainproof.explore.search import Search
from drainproof.judging import known_issues
from drainproof.judging.judge import Judge
from drainproof.nomad.builds import build
from drainproof.plugin import launch

WANTED_RATIO = 1.5
WANTED_BUGS = 12


def runner_for(given, version, name):
    folder = given.artifacts / f"{version}-{name}"
    folder.mkdir(parents=True)
    return Runner(Settings(), build.resolve(version), Judge.load(), given.workers, folder)


def search(given, version, seed, *, blind=False):
    """The number of behaviours, and after how many seconds each known issue first showed."""
    name = f"{'blind' if blind else 'guided'}-{seed}"
    runner = runner_for(given, version, name)
    corpus, found = Corpus(runner.folder / "corpus"), Discoveries(runner.folder, excuse_known=True)
    began, firsts = time.monotonic(), {}
    for attempt in runner.run(Search(corpus, seed, faults=given.faults, blind=blind), given.minutes * 60):
        corpus.add(attempt)
        found.add(attempt)
        for issue in attempt.judgement.known_issues:
            firsts.setdefault(issue, time.monotonic() - began)
    print(
        f"{version} {name}: {len(corpus.seen)} behaviours, {len(firsts)} known issues and "
        f"{len(found.new)} unexplained findings in {found.outcomes.total()} schedules {dict(found.outcomes)}",
        *(f"\n  {discovery.path}" for discovery in found.new),
        flush=True,
    )
    return len(corpus.seen), firsts


def behaviours(given):
    version = given.nomad[0]
    pairs = [[search(given, version, s, blind=blind)[0] for blind in (False, True)] for s in given.seeds]
    guided, blind = map(mean, zip(*pairs, strict=True))
    print(f"guided {guided:.0f}, blind {blind:.0f}: {guided / blind:.2f} times as many")
    return guided >= WANTED_RATIO * blind


def bugs(given):
    on_record, firsts = {issue.id for issue in known_issues.bundled() if issue.shown_by}, {}
    for version in given.nomad:
        for issue, seconds in search(given, version, given.seeds[0])[1].items():
            if issue in on_record:
                firsts.setdefault(issue, []).append(f"{version} after {seconds:.0f} s")
    print("| Bug | Found on |\n|---|---|")
    print(*(f"| {issue} | {', '.join(where)} |" for issue, where in firsts.items()), sep="\n")
    print(f"{len(firsts)} of the track record's {len(on_record)} bugs")
    return len(firsts) >= WANTED_BUGS


def stability(given):
    schedules = [generate(given.seeds[0], n, faults=given.faults) for n in range(given.schedules)]
    seen, counts = set(), []
    for name in "first", "second":
        for attempt in runner_for(given, given.nomad[0], name).run(each_of(schedules)):
            seen |= attempt.behaviours
        counts.append(len(seen))
    print(f"{len(schedules)} schedules showed {counts[0]} behaviours, and {counts[1] - counts[0]} more again")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["behaviours", "bugs", "stability"])
    parser.add_argument("--minutes", type=float, default=10, help="for each search")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--nomad", nargs="+", default=[build.PINNED, "1.5.0"])
    parser.add_argument("--schedules", type=int, default=20)
    parser.add_argument("--faults", action="store_true")
    parser.add_argument("--workers", type=int, default=launch.workers_for([1] * 1000))
    parser.add_argument("--artifacts", type=Path)
    given = parser.parse_args()
    given.artifacts = given.artifacts or Path(tempfile.mkdtemp(prefix="exploring-"))
    return not globals()[given.measure](given)


if __name__ == "__main__":
    sys.exit(main())
