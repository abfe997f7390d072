"""results.json: what each scenario came to on each build."""

from pathlib import Path

import msgspec
from msgspec import Struct

from drainproof import redaction
from drainproof.errors import BadInput
from drainproof.findings import Judgement
from drainproof.nomad.build import Build

VERSION = 1
NAME = "results.json"


class Result(Struct, frozen=True, kw_only=True):
    scenario: str  # the test's id, without the build and the attempt
    build: Build
    attempt: int = 1
    judgement: Judgement
    seconds: float = 0.0
    folder: str | None = None  # of its history and logs, relative to this file


class Run(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    results: list[Result]

    def save(self, folder: Path) -> None:
        text = msgspec.json.format(msgspec.json.encode(self)).decode()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / NAME).write_text(redaction.scrub(text), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Run":
        try:
            return msgspec.json.decode((folder / NAME).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            raise BadInput(f"cannot read {folder / NAME}: {error}") from None
