"""Known issues: bugs of Nomad's, each with the releases that have it and the signature of its failure."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from drainproof.errors import BadInput
from drainproof.judging.findings import Finding
from drainproof.support import places, userfiles
from drainproof.support.versions import Release

BUNDLED = places.FIXTURES / "known_issues.yaml"


class Signature(Struct, frozen=True, kw_only=True):
    NEVER_BLANK: ClassVar = ("when", "scenario")

    rule: str | None = None
    assertion: str | None = None
    when: dict[str, str | bool | int | float] = {}
    scenario: str = "*"

    def __post_init__(self) -> None:
        if (self.rule is None) == (self.assertion is None):
            raise BadInput("a signature names either a `rule` or an `assertion`")

    def matches(self, finding: Finding, scenario: str) -> bool:
        source, name = ("rule", self.rule) if self.rule else ("assertion", self.assertion)
        return (
            (finding.source, finding.name.lower()) == (source, str(name).lower())
            and all(
                str(finding.traits.get(k.lower())).lower() == str(v).lower() for k, v in self.when.items()
            )
            and covers(self.scenario, scenario)
        )


class KnownIssue(Struct, frozen=True, kw_only=True):
    id: str
    summary: str
    signatures: tuple[Signature, ...]
    link: str | None = None
    introduced: tuple[str, ...] = ()  # the first release with it, and backports; else all before the fix
    fixed: tuple[str, ...] = ()  # the release with the fix, and its backports
    shown_by: str | None = None  # the scenario that is written to show it,
    red: str | None = None  # a release on which it does,
    green: str | None = None  # and one on which that scenario passes
    racy: bool = False

    def __post_init__(self) -> None:
        try:
            for version in filter(None, (*self.introduced, *self.fixed, self.red, self.green)):
                Release.of(version)
            if not self.signatures:
                raise BadInput("it has no signature")
            if self.red and not self.affects(self.red):
                raise BadInput(f"`red` is {self.red}, which it does not affect")
            if self.green and self.affects(self.green):
                raise BadInput(f"`green` is {self.green}, which it affects")
        except BadInput as error:
            raise BadInput(f"issue {self.id}: {error}") from None

    def affects(self, version: str) -> bool:
        release = Release.of(version)
        return not release.includes(*self.fixed) and (
            not self.introduced or release.includes(*self.introduced)
        )

    def explains(self, finding: Finding, scenario: str) -> bool:
        return any(signature.matches(finding, scenario) for signature in self.signatures)

    def is_shown_by(self, scenario: str) -> bool:
        return self.shown_by is not None and covers(self.shown_by, scenario)


class _File(Struct, frozen=True, kw_only=True):
    version: int = 1
    issues: tuple[KnownIssue, ...] = ()


def covers(pattern: str, scenario: str) -> bool:
    """Whether a file, a test with or without its parameters, or a pattern with `*` names this scenario."""
    literal = pattern.replace("[", "[[]")
    return any(fnmatchcase(scenario, literal + tail) for tail in ("", "[[]*", "::*"))


def load(paths: Iterable[Path] = ()) -> list[KnownIssue]:
    """The bundled issues and the users'. An entry replaces one with the same id from an earlier file."""
    files = [bundled(), *map(_read, paths)]
    return list({issue.id: issue for issues in files for issue in issues}.values())


@cache
def bundled() -> tuple[KnownIssue, ...]:
    return _read(BUNDLED)


def _read(path: Path) -> tuple[KnownIssue, ...]:
    issues = userfiles.load_yaml(path, _File).issues
    ids = [issue.id for issue in issues]
    if twice := next((name for name in ids if ids.count(name) > 1), None):
        raise BadInput(f"{path}: two issues have the id {twice}")
    return issues
