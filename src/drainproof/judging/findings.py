"""What judging a history yields."""

from typing import Literal

from msgspec import Struct

from drainproof.history.records import AnyRecord

Outcome = Literal["passed", "failed", "known", "skipped", "inconclusive"]
Verdict = Literal["held", "broken", "not exercised", "unknown"]
Key = tuple[str, str | None]  # the same symptom with another cause, or with none, is another finding

STALE = "known-issue-is-stale"  # the finding of `--known-issues strict`

OUTCOMES: tuple[Outcome, ...] = ("passed", "failed", "known", "skipped", "inconclusive")


class Finding(Struct, frozen=True, kw_only=True):
    """One broken promise."""

    source: Literal["rule", "assertion"]
    name: str
    message: str
    promise: str = ""
    traits: dict[str, str | bool] = {}
    evidence: tuple[AnyRecord, ...] = ()
    location: str = ""
    known_issue: str | None = None  # set even with `--known-issues fail`
    also_known: tuple[str, ...] = ()  # the other known issues whose cause the history shows too

    @property
    def known_issues(self) -> list[str]:
        return [self.known_issue, *self.also_known] if self.known_issue else []

    @property
    def key(self) -> Key:
        return self.signature, self.known_issue

    @property
    def signature(self) -> str:
        traits = ", ".join(f"{key}={str(value).lower()}" for key, value in sorted(self.traits.items()))
        return f"{self.name} ({traits})" if traits else self.name


class Judgement(Struct, frozen=True, kw_only=True):
    outcome: Outcome
    reason: str = ""  # why it was skipped or is inconclusive
    findings: tuple[Finding, ...] = ()
    verdicts: dict[str, Verdict] = {}
    not_reproduced: tuple[str, ...] = ()  # known issues that this scenario should have shown
    cut_short: str = ""  # if a known issue kept the scenario from reaching its end: where and how
    unjudged: tuple[str, ...] = ()  # what the history cannot show, since others act on its cluster unseen

    @property
    def known_issues(self) -> list[str]:
        return list(dict.fromkeys(name for finding in self.findings for name in finding.known_issues))
