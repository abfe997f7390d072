"""Writes every file of a report."""

from pathlib import Path

from drainproof.report import junit, page
from drainproof.report.matrix import Matrix
from drainproof.report.nights import Nights
from drainproof.support import files


def publish(
    matrix: Matrix, folder: Path, verdict: page.Banner | None = None, nights: Nights | None = None
) -> Path:
    """Returns the path of the page. It is the slowest to make, so it comes last."""
    matrix.run.save(folder)
    files.write(folder / junit.NAME, [junit.render(matrix)])
    files.write(folder / page.NAME, page.render(matrix, folder, verdict, nights))
    return folder / page.NAME
