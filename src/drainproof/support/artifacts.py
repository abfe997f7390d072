"""Makes way for a command's files, so that if it dies no earlier verdict passes for its own."""

import os
from collections.abc import Sequence
from pathlib import Path

from drainproof.errors import BadInput
from drainproof.support import files

RUNS_NOTHING = {"-h", "--help", "--co", "--collect-only", "-V", "--version", "--fixtures", "--markers"}

# What each file that holds a verdict begins with, in every release.
VERDICTS = {
    "results.json": r'\s*\{.*"narrowed_by":',
    "rehearsal.json": r'\s*\{(?=.*"version":)(?=.*"verdict": ?"(safe|unsafe|inconclusive)")',
    "plan.json": r'\s*\{(?=.*"nomad_version":)(?=.*"verdict": ?"(complete|blocked|inconclusive)")',
    "junit.xml": r'.*<testsuites name="drainproof"',
    "report.html": r".*<title>drainproof[ :]",
}
OF_A_REHEARSAL = {
    "history.jsonl": r'[^\n]*"scenario": ?"rehearse"',
    "server.log": r".*(==> .*Nomad|\] +nomad[.:])",
}
_OF_PYTEST = r'.*<testsuites( name="(pytest tests|drainproof)"|><testsuite )'


def files_in(folder: Path, kinds: dict[str, str] = VERDICTS) -> dict[Path, str]:
    return {folder.absolute() / name: beginning for name, beginning in kinds.items()}


def junit_at(path: Path) -> dict[Path, str]:
    """pytest writes its --junitxml last, and over whatever is there. It may be no file, as /dev/stdout."""
    return {path.absolute(): _OF_PYTEST} if path.is_file() and not path.is_relative_to("/dev") else {}


def clear(beginnings: dict[Path, str], inputs: Sequence[Path] = ()) -> None:
    """Removes those that are ours, but for the `inputs`. Refuses a namesake, which would be replaced."""
    foreign = []
    for path, beginning in beginnings.items():
        if not files.may_replace(path, beginning):
            foreign.append(str(path))
        elif os.path.lexists(path) and os.path.realpath(path) not in map(os.path.realpath, inputs):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise BadInput(f"cannot remove the earlier {path}: {error.strerror}") from None
    if foreign:
        raise BadInput(
            f"drainproof did not write {' or '.join(foreign)}, and will not replace it: "
            "move it, or name another place"
        )
