"""Merges runs, from any machines, into one report."""

import sys
from pathlib import Path

from msgspec.structs import replace

from drainproof.commands import Exit, add_artifacts_option, parser_for
from drainproof.errors import BadInput
from drainproof.history import file
from drainproof.history.file import History
from drainproof.judging import results
from drainproof.judging.results import Result, Run
from drainproof.report import markdown, terminal
from drainproof.report.matrix import Matrix
from drainproof.report.merge import merge
from drainproof.report.publish import publish


def main(arguments: list[str]) -> int:
    parser = parser_for("report", __doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="a run's artifacts, or a folder of such folders"
    )
    add_artifacts_option(parser)
    given = parser.parse_args(arguments)
    target = given.artifacts

    runs = {folder: Run.load(folder) for place in given.folders for folder in _runs_in(place)}
    for folder, run in runs.items():
        if not (run.results or run.problems):
            raise BadInput(f"{folder / results.NAME} holds no results")
    run = merge(runs, target)
    checked = [_with_history_checked(result, target) for result in run.results]
    matrix = Matrix(replace(run, results=checked))

    page = publish(matrix, target)
    markdown.append(markdown.render(matrix))
    print(*(line.text for line in terminal.summary(matrix)), sep="\n")
    print(f"Report of {len(runs)} run(s): {page.absolute()}")

    outcomes = {result.judgement.outcome for result in checked}
    if checked != run.results:
        return Exit.USAGE
    if "failed" in outcomes:
        return Exit.BROKEN
    if "inconclusive" in outcomes or run.problems or not results.judged(checked):
        return Exit.INCONCLUSIVE
    return Exit.GOOD


def _runs_in(place: Path) -> list[Path]:
    if place.name == results.NAME and place.is_file():
        return [place.parent]
    if not place.is_dir():
        raise BadInput(f"there is no folder at {place}")
    if found := sorted(path.parent for path in place.rglob(results.NAME)):
        return found
    raise BadInput(f"there is no {results.NAME} in or below {place}")


def _with_history_checked(result: Result, target: Path) -> Result:
    """A history may be left out to save space, but one that is there must be whole."""
    if result.folder and (path := (target / result.folder / file.NAME).resolve()).exists():
        try:
            History.load(path)
        except BadInput as error:
            print(f"drainproof: {error}", file=sys.stderr)
            return result.doubted(str(error))
    return result
