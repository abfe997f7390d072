"""Known issues: the bundled bugs and the entries of users' files, and which failures each one explains."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urljoin

from msgspec import Struct

from drainproof.bugs import BOUNDS, BUGS, CAUSES
from drainproof.bugs.bug import Bug
from drainproof.errors import BadInput, unknown
from drainproof.history.records import AgentNote
from drainproof.judging.examination import Case
from drainproof.judging.findings import Finding
from drainproof.judging.rules import BUILT_IN
from drainproof.judging.rules.base import Rule
from drainproof.support import userfiles, versions
from drainproof.support.versions import Release

# A stored file may name these. No bug has them, so they never hold.
_RETIRED_CAUSES = ("reopened-while-dying",)


class Signature(Struct, frozen=True, kw_only=True):
    NEVER_BLANK: ClassVar = ("when", "scenario", "cause", "within", "message", "logged")

    rule: str | None = None
    assertion: str | None = None
    when: dict[str, str | bool | int | float] = {}
    scenario: str = "*"
    cause: str | None = None
    within: str | None = None
    message: str = "*"
    logged: str | None = None
    with_rule: bool = False

    def __post_init__(self) -> None:
        if (self.rule is None) == (self.assertion is None):
            raise BadInput("a signature names either a `rule` or an `assertion`")
        if self.assertion and self.when:
            raise BadInput("an assertion has no traits: `when` goes with a `rule`")
        if self.rule and self.with_rule:
            raise BadInput("`with_rule` goes with an `assertion`")
        if self.cause and self.cause.lower() not in (*CAUSES, *_RETIRED_CAUSES):
            raise BadInput(unknown("cause", self.cause, CAUSES))
        if self.within and self.within.lower() not in BOUNDS:
            raise BadInput(unknown("bound", self.within, BOUNDS))

    def matches(self, finding: Finding, scenario: str) -> bool:
        """Whether the failure looks like this one. Only `is_proven` looks at the history."""
        source, name = ("rule", self.rule) if self.rule else ("assertion", self.assertion)
        traits = {key.lower(): str(value).lower() for key, value in finding.traits.items()}
        return (
            finding.source == source
            and _fits(str(name).lower(), finding.name.lower())
            and all(traits.get(key.lower()) == str(value).lower() for key, value in self.when.items())
            and covers(self.scenario, scenario)
            and _fits(self.message, finding.message)
        )

    def is_proven(self, case: Case, shown_by_rule: bool) -> bool:
        notes = case.timeline.all(AgentNote)
        return (
            (shown_by_rule or not self.with_rule)
            and (not self.logged or any(_fits(self.logged, note.text) for note in notes))
            and (not self.cause or CAUSES.get(self.cause.lower(), lambda _: False)(case.scene))
            and (not self.within or BOUNDS[self.within.lower()](case.scene))
        )

    def check_names(self, rules: Mapping[str, Rule]) -> None:
        if self.rule is None:
            return
        if (rule := rules.get(self.rule.lower())) is None:
            raise BadInput(f"{unknown('rule', self.rule, rules)} (a rule of your own needs its --rules)")
        for key, value in self.when.items() if rule.traits is not None else ():
            traits = {name.lower(): values for name, values in (rule.traits or {}).items()}
            if key.lower() not in traits:
                raise BadInput(f"{rule.name} has an {unknown('trait', key, traits)}")
            if (values := traits[key.lower()]) and str(value).lower() not in map(str.lower, values):
                raise BadInput(f"{rule.name} has an {unknown(f'value of {key}', str(value), values)}")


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
    unpackaged: tuple[str, ...] = ()  # those of the two that conda-forge does not have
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

    def may_affect(self, version: str) -> bool:
        """A development build is on its way to a release, and may not yet have that release's fixes."""
        release = Release.of(version)
        unsure = versions.is_development(version) and release in map(Release.of, self.fixed)
        return self.affects(version) or (
            unsure and (not self.introduced or release.includes(*self.introduced))
        )

    def is_sure_to_affect(self, version: str) -> bool:
        unsure = versions.is_development(version) and Release.of(version) in map(Release.of, self.introduced)
        return self.affects(version) and not unsure

    def explains(self, finding: Finding, scenario: str) -> bool:
        """Whether the failure has this issue's symptom."""
        return any(signature.matches(finding, scenario) for signature in self.signatures)

    def caused(self, case: Case, shown_by_rule: bool) -> bool:
        """Whether it has the symptom, and the history shows the cause."""
        scenario = case.timeline.header.scenario
        return any(
            s.matches(case.finding, scenario) and s.is_proven(case, shown_by_rule) for s in self.signatures
        )

    def is_shown_by(self, scenario: str) -> bool:
        return self.shown_by is not None and covers(self.shown_by, scenario)


class _File(Struct, frozen=True, kw_only=True):
    version: int = 1
    issues: tuple[KnownIssue, ...] = ()


def covers(pattern: str, scenario: str) -> bool:
    """Whether a file, a test with or without its parameters, or a pattern with `*` names this scenario."""
    if not _has_wildcard(pattern):
        return scenario == pattern or scenario.startswith((f"{pattern}[", f"{pattern}::"))
    literal = pattern.replace("[", "[[]")
    return any(fnmatchcase(scenario, literal + tail) for tail in ("", "[[]*", "::*"))


def _fits(pattern: str, text: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]")) if _has_wildcard(pattern) else text == pattern


def _has_wildcard(pattern: str) -> bool:
    """Most have none, and compiling a pattern is slow."""
    return "*" in pattern or "?" in pattern


def load(paths: Iterable[Path] = (), rules: Iterable[Rule] = BUILT_IN) -> list[KnownIssue]:
    """The bundled issues and the users'. An entry replaces one with the same id from an earlier file."""
    named = {rule.name.lower(): rule for rule in rules}
    files = [bundled(), *(_read(path, named) for path in paths)]
    return list({issue.id: issue for issues in files for issue in issues}.values())


@cache
def bundled() -> tuple[KnownIssue, ...]:
    return tuple(map(_from_bug, BUGS))


def _from_bug(bug: Bug) -> KnownIssue:
    its_cause: dict[str, Any] = {"cause": bug.cause}
    return KnownIssue(
        id=bug.id,
        summary=bug.summary,
        signatures=tuple(Signature(**its_cause | symptom) for symptom in bug.does),
        link=urljoin("https://github.com/hashicorp/nomad/", bug.link) if bug.link else None,
        introduced=tuple(bug.introduced.split()),
        fixed=tuple(bug.fixed.split()),
        shown_by=f"e2e/{bug.shown_by}" if bug.shown_by else None,
        red=bug.red,
        green=bug.green,
        unpackaged=tuple(v for v in (bug.red, bug.green) if v and Release.of(v).major > 1),
        racy=bug.racy,
    )


def _read(path: Path, rules: Mapping[str, Rule]) -> tuple[KnownIssue, ...]:
    issues = userfiles.load_yaml(path, _File).issues
    ids = [issue.id for issue in issues]
    if twice := next((name for name in ids if ids.count(name) > 1), None):
        raise BadInput(f"{path}: two issues have the id {twice}")
    for issue in issues:
        try:
            for signature in issue.signatures:
                signature.check_names(rules)
        except BadInput as error:
            raise BadInput(f"{path}: issue {issue.id}: {error}") from None
    return issues
