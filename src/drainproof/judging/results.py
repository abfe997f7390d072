"""results.json: what each scenario came to on each build. docs/reference/reports.md describes the format."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.judging.figures import Figures
from drainproof.judging.findings import Judgement
from drainproof.judging.known_issues import KnownIssue
from drainproof.support import files, redaction, userfiles
from drainproof.support.builds import Build, Coverage
from drainproof.support.patches import PatchRun

VERSION = 3  # 2 added `shards`. Before 3, an outage was the time with no task running
NAME = "results.json"
MAX_BYTES = 512 * 1024**2


class Result(Struct, frozen=True, kw_only=True):
    scenario: str  # the test's id, without the build and the attempt
    build: Build
    setup: str = ""  # the backend and the profile, unless they are the defaults
    twist: str = ""  # with which its id ends, such as `gc@begun`
    attempt: int = 1
    core: bool = False
    ran: bool = True  # if not, it was only collected, and is inconclusive
    judgement: Judgement
    explanation: str = ""
    started_at: float = 0.0
    seconds: float = 0.0
    figures: Figures = Figures()
    folder: str | None = None  # of its history and logs, relative to this file
    command: str = ""  # that runs it again

    def doubted(self, reason: str) -> "Result":
        """After a mishap of ours. A proven failure stays one, and anything else is inconclusive."""
        old = self.judgement
        earlier = [old.reason] if self.ran and old.outcome != "skipped" else []
        judgement = replace(
            old,
            outcome="failed" if old.outcome == "failed" else "inconclusive",
            reason="\n".join([*earlier, reason]).strip(),
            not_reproduced=(),
        )
        explanation = f"{self.explanation}\n\nInconclusive: {reason}".strip()
        return replace(self, ran=True, judgement=judgement, explanation=explanation)


class Issue(Struct, frozen=True, kw_only=True):
    """As much of a known issue as a report shows."""

    summary: str = ""
    link: str | None = None
    racy: bool = False


class GateVerdict(Struct, frozen=True, kw_only=True):
    answer: Literal["may ship", "blocked", "inconclusive"]
    headline: str
    sections: dict[str, list[str]]


class Shard(Struct, frozen=True, kw_only=True):
    """One part of a run that `--shard` has split, with all that its fellows must have in common."""

    index: int
    count: int
    selection: str  # a digest of every selected test, and of the shard that it fell to
    size: int  # how many scenarios fell to this one, counting each build and attempt
    planned: dict[str, list[str]] = {}  # their ids, by the SHA-256 of the build
    started_at: float = 0.0
    builds: tuple[Build, ...] = ()
    setup: str = ""
    upgrade_from: str = ""  # that build's SHA-256
    time_scale: float = 1.0
    rules: tuple[str, ...] = ()
    consul: str = ""  # the SHA-256 of the one that --consul named,
    csi_plugin: str = ""  # and of the file that --csi-plugin did
    twists: tuple[str, ...] = ()  # the values of --twist
    seed: int = 0
    twist_share: float = 1.0  # of the twisted runs, as the gate thins them out

    @property
    def settings(self) -> tuple[object, ...]:
        """What the shards of both of a gate's builds have in common."""
        twisted = self.twists, self.seed, self.twist_share
        return self.count, self.selection, self.setup, self.time_scale, self.consul, self.csi_plugin, twisted

    def __post_init__(self) -> None:
        if not 1 <= self.index <= self.count:
            raise ValueError(f"there is no shard {self.index} of {self.count}")


class Run(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    started_at: float = 0.0
    seconds: float = 0.0
    narrowed_by: tuple[str, ...] = ()  # the arguments that left scenarios out
    problems: tuple[str, ...] = ()  # of the run as a whole, such as an interruption
    known_issues: dict[str, Issue] = {}
    coverage: tuple[Coverage, ...] = ()
    patch: PatchRun | None = None
    gate: GateVerdict | None = None
    shards: tuple[Shard, ...] = ()
    results: list[Result]

    def save(self, folder: Path) -> None:
        files.write(folder / NAME, [msgspec.json.format(redaction.scrub(files.as_json(self))), "\n"])

    @classmethod
    def load(cls, folder: Path) -> "Run":
        path = folder / NAME
        try:
            text = userfiles.read_bytes(path, MAX_BYTES).decode("utf-8-sig")
            if not text.strip():
                raise BadInput(f"{path} is empty")
            if (version := msgspec.json.decode(text, type=_Versioned).version) > VERSION:
                raise BadInput(f"{path} has format version {version}: read it with a newer drainproof")
            return msgspec.json.decode(text, type=cls)
        except (UnicodeDecodeError, msgspec.ValidationError, RecursionError) as error:
            raise BadInput(f"{path} does not hold drainproof's results: {error}") from None
        except msgspec.DecodeError as error:
            problem = "truncated" if "truncated" in str(error) else f"damaged: {error}"
            raise BadInput(f"{path} is {problem}") from None


class _Versioned(Struct):
    version: int


def judged(results: Iterable[Result]) -> list[Result]:
    """Those that say something about Nomad."""
    return [result for result in results if result.judgement.outcome in ("passed", "failed", "known")]


def issues_in(results: Iterable[Result], issues: Iterable[KnownIssue]) -> dict[str, Issue]:
    named = {name for r in results for name in (*r.judgement.known_issues, *r.judgement.not_reproduced)}
    return {i.id: Issue(summary=i.summary, link=i.link, racy=i.racy) for i in issues if i.id in named}
