"""Merges runs, from any machines and any nights, into one report."""

import sys
from pathlib import Path

from msgspec.structs import replace

from drainproof.commands import Exit, add_artifacts_option, parser_for
from drainproof.errors import BadInput
from drainproof.history import file
from drainproof.history.file import History
from drainproof.judging import results
from drainproof.judging.results import Result
from drainproof.report import markdown, shards, terminal
from drainproof.report.matrix import Matrix
from drainproof.report.merge import load, merge
from drainproof.report.nights import Nights
from drainproof.report.publish import publish


def main(arguments: list[str]) -> int:
    parser = parser_for("report", __doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="a run's artifacts, or a folder of such folders"
    )
    parser.add_argument(
        "--earlier",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="earlier nights: they add to the trends, but not to the matrix or the exit code",
    )
    add_artifacts_option(parser)
    given = parser.parse_args(arguments)
    target = given.artifacts

    runs = load(given.folders)
    run = shards.checked(merge(runs, target))
    checked = [_with_history_checked(result, target) for result in run.results]
    matrix = Matrix(replace(run, results=checked))
    earlier = load(place for place in given.earlier if not _is_empty(place))  # as it is on the first night
    nights = Nights(merge(runs | earlier, target))

    page = publish(matrix, target, nights=nights)
    markdown.append("\n".join([markdown.render(matrix), *markdown.trends(nights)]))
    print(*terminal.trends(nights), *(line.text for line in terminal.summary(matrix)), sep="\n")
    print(f"Report of {len(runs)} run(s): {page.absolute()}")

    outcomes = {result.judgement.outcome for result in checked}
    if checked != run.results:
        return Exit.USAGE
    if "failed" in outcomes:
        return Exit.BROKEN
    if "inconclusive" in outcomes or run.problems or matrix.untested() or not results.judged(checked):
        return Exit.INCONCLUSIVE
    return Exit.GOOD


def _is_empty(place: Path) -> bool:
    return place.is_dir() and not any(place.iterdir())


def _with_history_checked(result: Result, target: Path) -> Result:
    """A history may be left out to save space, but one that is there must be whole."""
    if result.folder and (path := (target / result.folder / file.NAME).resolve()).exists():
        try:
            History.load(path)
        except BadInput as error:
            print(f"drainproof: {error}", file=sys.stderr)
            return result.doubted(str(error))
    return result
