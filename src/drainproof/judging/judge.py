"""From a history to one of the five outcomes."""

import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from drainproof.history.records import AnyRecord, Gap
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding, Judgement, Outcome, Verdict
from drainproof.judging.known_issues import KnownIssue
from drainproof.judging.known_issues import load as load_issues
from drainproof.judging.rules import load as load_rules
from drainproof.judging.rules.base import HELD, Observation, Rule, Violation
from drainproof.judging.rules.no_panic import no_panic

# A machine that starved the harness for this long may have starved Nomad too.
STARVED = 1.0


@dataclass(frozen=True)
class Judge:
    rules: Sequence[Rule]
    known_issues: Sequence[KnownIssue] = ()
    excuse_known: bool = True

    @classmethod
    def load(
        cls, rule_files: Iterable[Path] = (), issue_files: Iterable[Path] = (), known: str = "xfail"
    ) -> "Judge":
        """The built-in rules and known issues, and the user's. `known` is the value of `--known-issues`."""
        return cls(load_rules(rule_files), load_issues(issue_files), excuse_known=known != "fail")

    def __call__(self, timeline: Timeline) -> Judgement:
        doubts = [f"the history has a gap: {gap.reason}" for gap in timeline.all(Gap)]
        has_gap = bool(doubts)
        findings: list[Finding] = []
        verdicts: dict[str, Verdict] = {}
        for rule in self.rules:
            if has_gap and rule.needs_every_event:
                verdicts[rule.name] = "unknown"
            else:
                verdicts[rule.name] = _apply(rule, timeline, findings, doubts)
        _add_scenario_ending(timeline, has_gap, findings, doubts)

        scenario = timeline.header.scenario
        versions = [timeline.header.nomad_version, timeline.header.upgraded_from]
        issues = [issue for issue in self.known_issues if any(map(issue.affects, filter(None, versions)))]
        findings = [
            replace(finding, known_issue=next((i.id for i in issues if i.explains(finding, scenario)), None))
            for finding in findings
        ]
        outcome = self._outcome(timeline, findings, doubts)
        seen = {finding.known_issue for finding in findings}
        missing = [issue.id for issue in issues if issue.is_shown_by(scenario) and issue.id not in seen]
        return Judgement(
            outcome=outcome,
            reason=timeline.end.message if outcome == "skipped" else "\n".join(dict.fromkeys(doubts)),
            findings=tuple(findings),
            verdicts=verdicts,
            not_reproduced=tuple(missing) if timeline.end.how == "finished" and not doubts else (),
        )

    def _outcome(self, timeline: Timeline, findings: list[Finding], doubts: list[str]) -> Outcome:
        if any(not (finding.known_issue and self.excuse_known) for finding in findings):
            return "failed"
        # A known crash explains the gap and the time-outs that follow it.
        if doubts and not any(finding.name == no_panic.name for finding in findings):
            return "inconclusive"
        if findings:
            return "known"
        return "skipped" if timeline.end.how == "skipped" else "passed"


def _apply(rule: Rule, timeline: Timeline, findings: list[Finding], doubts: list[str]) -> Verdict:
    try:
        observations = _observe(rule, timeline)
    except Exception as error:  # users write rules too, and their slips are not Nomad's
        doubts.append(f"the rule {rule.name} crashed: {type(error).__name__}: {error}{_line_in(rule, error)}")
        return "unknown"
    violations = [seen for seen in observations if isinstance(seen, Violation)]
    proven = [v for v in violations if not (v.late and timeline.stalled(*v.late) >= STARVED)]
    findings += [_finding(rule, violation) for violation in proven]
    if proven:
        return "broken"
    if violations:
        doubts.append(
            f"the machine was starved of CPU, so {rule.name} cannot be judged: {violations[0].message}"
        )
        return "unknown"
    return "held" if observations else "not exercised"


def _observe(rule: Rule, timeline: Timeline) -> list[Observation]:
    if not isinstance(yielded := rule.check(timeline), Iterable):
        raise TypeError("it must `yield` what it sees")
    observations = list(yielded)
    for seen in observations:
        if seen != HELD and not isinstance(seen, Violation):
            raise TypeError(f"it yielded {seen!r}, which is neither HELD nor a Violation")
    return observations


def _line_in(rule: Rule, error: Exception) -> str:
    file = getattr(getattr(rule.check, "__code__", None), "co_filename", None)
    lines = [step.lineno for step in traceback.extract_tb(error.__traceback__) if step.filename == file]
    return f" ({file}, line {lines[-1]})" if lines else ""


def _finding(rule: Rule, violation: Violation) -> Finding:
    evidence = {id(record): record for record in violation.evidence if record is not None}
    return Finding(
        source="rule",
        name=rule.name,
        promise=rule.promise,
        message=str(violation.message),
        traits={key: v if isinstance(v, bool) else str(v) for key, v in violation.traits.items()},
        evidence=tuple(cast(AnyRecord, record) for record in sorted(evidence.values(), key=lambda r: r.at)),
    )


def _add_scenario_ending(
    timeline: Timeline, has_gap: bool, findings: list[Finding], doubts: list[str]
) -> None:
    end = timeline.end
    if end.how == "inconclusive":
        doubts.append(end.message)
    elif end.how in ("assertion", "timeout"):
        stalled = timeline.stalled(end.waiting_since or timeline.header.at, end.at)
        if any(finding.name == end.name for finding in findings):
            return  # the rule of that name has said the same, and said it better
        if has_gap:
            doubts.append(end.message)
        elif end.how == "timeout" and stalled >= STARVED:
            doubts.append(f"the machine was starved of CPU for {stalled:.1f} s, and {end.message}")
        else:
            name = end.name or "assertion"
            findings.append(
                Finding(source="assertion", name=name, message=end.message, location=end.location)
            )
