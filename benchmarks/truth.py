"""Scores the product by real drains of generated estates. See docs/reference/accuracy.md.

    python benchmarks/truth.py --seeds 0-199 --jobs 4
    python benchmarks/truth.py --seeds 0-49 --jobs 4 --budgets
    python benchmarks/truth.py --seeds 0-29 --product ../last-release/.venv/bin/python
    python benchmarks/truth.py --seed 17 --shrink false-safe

It exits 1 if the score is not good enough.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import msgspec

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from truth import score, shrinker, trial
from truth.estate import Estate
from truth.generator import generate, with_budgets
from truth.product import Product


def seed_range(text):
    first, _, last = text.partition("-")
    if seeds := range(int(first), int(last or first) + 1):
        return seeds
    raise ValueError


def options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--seeds", "--seed", type=seed_range, metavar="FIRST[-LAST]")
    source("--estate", type=Path, metavar="FILE", help="one estate as JSON, such as --show prints")
    source("--score", type=Path, nargs="+", metavar="FILE", help="score earlier results, and run nothing")
    add = parser.add_argument
    add("--budgets", action="store_true", help="score `plan` and `ready`, and not `rehearse` and `why`")
    add("--show", action="store_true", help="print the estates as JSON, and run nothing")
    add(
        "--shrink",
        choices=score.KINDS | score.OF_BUDGETS,
        help="print the smallest estate that still disagrees in this way",
    )
    add("--jobs", type=int, default=1, help="how many estates run at once")
    add("--product", default=sys.executable, metavar="PYTHON", help="judge the drainproof of this Python")
    add("--artifacts", type=Path, help="for results.jsonl and each estate's logs (default: a new folder)")
    return parser.parse_args()


def run(seed, estate, artifacts, product):
    folder = Path(tempfile.mkdtemp(prefix=f"seed-{seed}-", dir=artifacts))
    return trial.run(estate, folder, product, seed)


def run_all(estates, artifacts, product, jobs):
    with ProcessPoolExecutor(jobs) as pool, (artifacts / "results.jsonl").open("ab", buffering=0) as file:
        try:
            for future in as_completed([pool.submit(run, *each, artifacts, product) for each in estates]):
                result = future.result()
                file.write(msgspec.json.encode(result) + b"\n")
                tell(result)
                yield result
        finally:
            pool.shutdown(cancel_futures=True)


def tell(result):
    verdicts = (
        f"truly {result.truth.verdict}, rehearsed {result.live.verdict}" if result.truth else "no truth"
    )
    if result.maintenance:
        verdicts = f"{sum(bool(wave.began) for wave in result.maintenance.waves)} wave(s) drained"
    print(f"seed {result.seed}: {verdicts}, in {result.seconds:.0f} s", flush=True)
    for kind, details in score.disagreements(result).items():
        print(f"  {kind}:", "\n".join(details).strip().replace("\n", "\n    "), flush=True)


def shrink(seed, estate, kind, artifacts, product):
    def still(estate):
        disagrees = kind in score.disagreements(run(seed, estate, artifacts, product))
        print(kind if disagrees else "no", estate, file=sys.stderr, flush=True)
        return disagrees

    if not still(estate):
        sys.exit(f"seed {seed} had no {kind} this time")
    print(f'"{kind}": {shrinker.shrink(estate, still)},')


def report(results):
    results = sorted(results, key=lambda result: result.seed or 0)
    print(score.table(results))
    return not score.passes(results)


def main():
    given = options()
    if given.score:
        decoder = msgspec.json.Decoder(trial.Result)
        return report(result for path in given.score for result in decoder.decode_lines(path.read_bytes()))
    if given.estate:
        estates = [(None, msgspec.json.decode(given.estate.read_bytes(), type=Estate))]
    else:
        estates = [(seed, (with_budgets if given.budgets else generate)(seed)) for seed in given.seeds]
    if given.show:
        return print(*(msgspec.json.encode(estate).decode() for _, estate in estates), sep="\n")
    artifacts = (given.artifacts or Path(tempfile.mkdtemp(prefix="truth-"))).absolute()
    artifacts.mkdir(parents=True, exist_ok=True)
    print(f"Results and logs go to {artifacts}", file=sys.stderr)
    if not given.shrink:
        return report(run_all(estates, artifacts, Product(given.product), given.jobs))
    for seed, estate in estates:
        shrink(seed, estate, given.shrink, artifacts, Product(given.product))
    return 0


if __name__ == "__main__":
    sys.exit(main())
