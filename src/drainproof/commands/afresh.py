"""Clears `--artifacts` before a command is loaded or has read its arguments, as it may fail at either."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from drainproof.support import artifacts, places

WITH_ARTIFACTS = (
    "run",
    "gate",
    "bisect",
    "report",
    "track-record",
    "map",
    "explore",
    "rehearse",
    "plan",
    "watch",
)

# The folders of the runs that a command starts.
_INNER_RUNS = {"gate": r"(candidate|baseline)(-\d+)?", "bisect": r"step-\d+", "map": "plain|twisted"}
_JUNIT = ("--junitxml", "--junit-xml")


def start(command: str, arguments: Sequence[str]) -> None:
    if command not in WITH_ARTIFACTS or artifacts.RUNS_NOTHING.intersection(arguments):
        return
    words = [part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    pairs = list(zip(["", *words], words, strict=False))  # each word, after the one before it
    last = {option: word for option, word in pairs if word.strip()}
    named = [places.expand(word) for option, word in pairs if word and option not in ("--artifacts", *_JUNIT)]
    ours: dict[Path, str] = {}
    if "--artifacts" in last:
        folder = places.expand(last["--artifacts"])
        ours = artifacts.files_in(folder)
        if command in ("rehearse", "plan"):
            ours |= artifacts.files_in(folder, artifacts.OF_A_REHEARSAL)
        elif command == "report" or (command == "gate" and "--from" in last):
            named += [folder / "results.json" for place in named if _holds(place, folder)]
        elif command in _INNER_RUNS:
            for inner in folder.glob("*/"):
                ours |= artifacts.files_in(inner) if re.fullmatch(_INNER_RUNS[command], inner.name) else {}
    if command in ("run", *_INNER_RUNS):
        for option in last.keys() & _JUNIT:
            ours |= artifacts.junit_at(places.expand(last[option]))
    artifacts.clear(ours, inputs=named)


def _holds(place: Path, folder: Path) -> bool:
    return Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(place))
