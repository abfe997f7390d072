"""Measures which scenarios reach which of Nomad's code, for `run --changed` and `run -k`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from drainproof.commands import Exit, add_artifacts_option, parser_for
from drainproof.errors import BadInput, Inconclusive
from drainproof.judging.results import Result, Run
from drainproof.nomad.builds import build, coverage
from drainproof.plugin import selection
from drainproof.reach import map as maps
from drainproof.reach import survey
from drainproof.running import suite
from drainproof.support import files, places

# Every twist runs on these. Between them they have a slow stop, a disk to move, and a volume.
TWISTED = (
    "e2e/test_ephemeral_migrate.py::test_the_replacement_inherits_the_data[api]",
    "e2e/test_csi_ordering.py::test_the_plugin_outlives_a_slow_task",
)


def main(arguments: list[str]) -> int:
    parser = parser_for("map", __doc__)
    parser.epilog = "Other arguments, such as -n and --upgrade-from, go to `drainproof run`."
    add = parser.add_argument
    add("--source", required=True, type=places.expand, metavar="DIR", help="a checkout of Nomad")
    add("--nomad", metavar="PATH", help="its build with `go build -cover`, on which to run the suites")
    add("--from", dest="earlier", action="append", default=[], type=places.expand, metavar="DIR",
        help="the artifacts of such a run, in place of a new one; may be repeated")  # fmt: skip
    add("--map", type=places.expand, metavar="FILE", help="where to write it (default: where `run` finds it)")
    add_artifacts_option(parser)
    given, rest = parser.parse_known_args(arguments)
    target = given.map or maps.refreshed()
    if bool(given.nomad) == bool(given.earlier) or (given.earlier and rest):
        parser.error("give either --nomad, to run the suites, or only --from")
    if not (given.source / "go.mod").is_file():
        raise BadInput(f"{given.source} is not a checkout of Nomad: it has no go.mod")
    if not (files.may_replace(target, maps.BEGINNING) and files.can_write_in(target.parent)):
        raise BadInput(f"{target} is not a map, or cannot be written: choose another --map")

    runs = {folder: Run.load(folder) for folder in given.earlier} or _run(given, rest)
    if not given.map and all(
        run.narrowed_by or run.problems or len(run.shards) == 1 for run in runs.values()
    ):
        raise BadInput(
            "this is only a part of the suites, so `run` will not use it by default: "
            f"add --map FILE{''.join(f' --from {folder}' for folder in runs if not given.earlier)}"
        )
    measured = [(folder, result) for folder, run in runs.items() for result in _measured(folder, run)]
    if len(builds := {result.build.sha256: (f, result.build) for f, result in measured}) != 1:
        raise Inconclusive(f"a map needs the coverage of one build with -cover, and here are {len(builds)}")
    ((first, nomad),) = builds.values()
    print(f"Reading what {len(measured)} scenario(s) ran", flush=True)
    whole = coverage.folder_for(nomad, first)
    ran = (
        (r.scenario, bool(selection.twist_in(r.scenario)), coverage.blocks_run(whole, _own(folder, r)))
        for folder, r in sorted(measured, key=lambda pair: pair[1].scenario)
    )
    chart = survey.survey(nomad.version, coverage.program_in(whole), given.source, ran)
    chart.save(target)
    print(f"Wrote {target}, with {len(chart.scenarios)} scenario(s) and {len(chart.code)} file(s).")
    return Exit.GOOD


def _run(given: argparse.Namespace, rest: list[str]) -> dict[Path, Run]:
    if not (nomad := build.resolve(given.nomad)).covered:
        raise BadInput(f"{nomad.path} was not built with `go build -cover`")
    common, plain, twisted = (
        [f"--nomad={nomad.spec}", *rest],
        given.artifacts / "plain",
        given.artifacts / "twisted",
    )
    runs = {plain: suite.run("the build", plain, common)}
    if runs[plain].problems:
        raise Inconclusive(f"no map was written: {runs[plain].problems[0]}")
    if not runs[plain].narrowed_by:
        runs[twisted] = suite.run("the build", twisted, [*common, "--twist=all", *TWISTED])
    return runs


def _own(folder: Path, result: Result) -> Path:
    return folder / str(result.folder) / coverage.OWN


def _measured(folder: Path, run: Run) -> Iterator[Result]:
    """A failure ran its code too, but a skip may have stopped anywhere."""
    for result in run.results:
        if result.judgement.outcome != "skipped" and any(_own(folder, result).glob("covcounters.*")):
            yield result
