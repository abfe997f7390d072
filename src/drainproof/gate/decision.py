"""Compares the candidate's results with the policy and with the baseline's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Literal

from drainproof.gate import rates
from drainproof.gate.policy import CORE_SUITES, Policy
from drainproof.judging.known_issues import KnownIssue, covers
from drainproof.judging.results import Result, Run, judged
from drainproof.report import words
from drainproof.support.luck import Rate

Ruling = Literal["may ship", "blocked", "inconclusive"]


@dataclass(frozen=True)
class Side:
    """One build and its run."""

    version: str
    run: Run

    @cached_property
    def by_scenario(self) -> dict[str, list[Result]]:
        found = defaultdict(list)
        for result in self.run.results:
            found[result.scenario].append(result)
        return dict(found)

    def outcomes(self, scenario: str) -> set[str]:
        return {result.judgement.outcome for result in self.by_scenario.get(scenario, ())}

    def showing(self, issue: KnownIssue, scenario: str) -> list[Result]:
        return [
            result
            for result in self.by_scenario.get(scenario, ())
            if issue.id in result.judgement.known_issues
        ]

    def rate(self, issue: KnownIssue, scenario: str) -> Rate:
        """An attempt that another issue cut short never had the chance to show this one."""
        shown = self.showing(issue, scenario)
        rest = [r for r in judged(self.by_scenario.get(scenario, ())) if r not in shown]
        clean = [r for r in rest if r.judgement.outcome != "failed" and not r.judgement.cut_short]
        return Rate(len(shown), len(shown) + len(clean))

    def shows(self, issue: KnownIssue) -> bool:
        return any(issue.id in result.judgement.known_issues for result in self.run.results)

    def has(self, issue: KnownIssue) -> bool:
        """By its version, unless it is shown to be patched. For a racy issue no run can show that."""
        missed = any(issue.id in result.judgement.not_reproduced for result in self.run.results)
        patched = missed and not issue.racy and not self.shows(issue)
        return self.shows(issue) or (issue.affects(self.version) and not patched)

    def drain_time(self, scenario: str) -> float | None:
        times = [result.figures.drain for result in judged(self.by_scenario.get(scenario, ()))]
        return median(found) if (found := [time for time in times if time is not None]) else None


@dataclass
class Decision:
    regressions: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # that the baseline does not show to be new
    presumed: list[str] = field(
        default_factory=list
    )  # the ids of regressions by version, not seen in this run
    accepted: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)
    presumed_fixes: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    presumed_unchanged: list[str] = field(default_factory=list)
    drain_times: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)

    @property
    def answer(self) -> Ruling:
        """What was seen outweighs a doubt, and a doubt outweighs what a version number says."""
        if self.regressions or self.failures:
            return "blocked"
        return "inconclusive" if self.doubts else "blocked" if self.presumed else "may ship"

    def sections(self) -> dict[str, list[str]]:
        """What was seen leads, and what goes only by version number takes one line."""

        def by_version(ids: list[str]) -> list[str]:
            return (
                [f"by version number alone, not seen in this run: known issue {', '.join(ids)}"]
                if ids
                else []
            )

        sections = {
            "Regressions": self.regressions + by_version(self.presumed),
            "Failures": self.failures,
            "Required, but without a verdict": self.doubts,
            "Accepted by the policy": self.accepted,
            "Fixes": self.fixes + by_version(self.presumed_fixes),
            "Unchanged known issues": self.unchanged + by_version(self.presumed_unchanged),
            "Changes in drain time": self.drain_times,
            "Not judged, as the policy allows": self.excused,
        }
        return {title: items for title, items in sections.items() if items}


def decide(candidate: Side, baseline: Side | None, policy: Policy, issues: Sequence[KnownIssue]) -> Decision:
    decision = Decision(doubts=list(_doubts(candidate, policy)), excused=list(_excused(candidate, policy)))
    for scenario in candidate.by_scenario:
        _compare_outcomes(decision, scenario, candidate, baseline)
    for issue in issues:
        _compare_issue(decision, issue, candidate, baseline, policy)
    if baseline and judged(candidate.run.results):
        decision.drain_times += _drain_times(candidate, baseline, policy)
        decision.doubts += [f"on the baseline, {problem}" for problem in baseline.run.problems]
        if not judged(baseline.run.results):
            decision.doubts.append("no scenario reached a verdict on the baseline, so nothing was compared")
    return decision


def undecided(
    candidate: Side, baseline: Side, policy: Policy, issues: Sequence[KnownIssue], attempts: int
) -> list[str]:
    """The scenarios of which both sides need so many attempts, to tell a regression from luck."""
    return [
        scenario
        for scenario in candidate.by_scenario
        if any(
            (before := baseline.rate(issue, scenario)).attempts
            and rates.is_open(before, candidate.rate(issue, scenario), attempts)
            for issue in issues
            if candidate.showing(issue, scenario) and not policy.reason_to_accept(issue.id)
        )
    ]


def _unjudged(side: Side) -> list[Result]:
    return [result for result in side.run.results if not judged([result])]


def _doubts(candidate: Side, policy: Policy) -> Iterator[str]:
    yield from candidate.run.problems
    results = candidate.run.results
    if not results:
        yield "no scenario was collected"
        return
    for suite in CORE_SUITES:
        if not any(result.core and covers(suite, result.scenario) for result in results):
            yield f"the core scenario of {suite} was not collected"
    for pattern in policy.required:
        if not any(covers(pattern, scenario) for scenario in candidate.by_scenario):
            yield f"{pattern} was not collected"
    yield from dict.fromkeys(
        f"{result.scenario} was {result.judgement.outcome}: {words.gist(result.judgement)}"
        for result in _unjudged(candidate)
        if not policy.excuses(result)
    )


def _excused(candidate: Side, policy: Policy) -> Iterator[str]:
    excused = (result.judgement for result in _unjudged(candidate) if policy.excuses(result))
    reasons = Counter(f"{judgement.outcome}: {words.gist(judgement)}" for judgement in excused)
    return (f"{count} {reason}" for reason, count in reasons.most_common())


def _compare_outcomes(decision: Decision, scenario: str, candidate: Side, baseline: Side | None) -> None:
    results = candidate.by_scenario[scenario]
    before = baseline.outcomes(scenario) if baseline else set()
    if failed := [result for result in results if result.judgement.outcome == "failed"]:
        rate = f" in {len(failed)} of {len(results)} attempts" if len(results) > 1 else ""
        said = f"{scenario} failed{rate}{', as on the baseline' if 'failed' in before else ''}"
        is_new = before and before <= {"passed", "known"}
        (decision.regressions if is_new else decision.failures).append(
            f"{said}: {words.gist(failed[0].judgement)}"
        )
    elif "failed" in before and candidate.outcomes(scenario) == {"passed"}:
        decision.fixes.append(f"{scenario} failed on the baseline, and passes now")


def _compare_issue(
    decision: Decision, issue: KnownIssue, candidate: Side, baseline: Side | None, policy: Policy
) -> None:
    def line(note: str) -> str:
        return f"known issue {issue.id} ({note}): {issue.summary}"

    seen = list(_regressions(issue, candidate, baseline)) if baseline else []
    # With equal versions, only a sighting tells a lost patch from a scenario that did not run.
    presumed = (
        baseline and candidate.has(issue) and not (issue.affects(baseline.version) or baseline.has(issue))
    )
    if (seen or presumed) and (reason := policy.reason_to_accept(issue.id)):
        decision.accepted.append(f"known issue {issue.id}: {reason}")
    elif seen:
        decision.regressions += seen
    elif presumed:
        decision.presumed.append(issue.id)
    elif candidate.shows(issue):
        decision.unchanged.append(line("seen in this run" + (", and racy" if issue.racy else "")))
    elif candidate.has(issue):
        decision.presumed_unchanged.append(issue.id)
    elif issue.affects(candidate.version):
        if not baseline or baseline.has(issue):
            decision.fixes.append(line("did not reproduce"))
    elif baseline and baseline.shows(issue):
        decision.fixes.append(line("seen on the baseline only"))
    elif baseline and baseline.has(issue):
        decision.presumed_fixes.append(issue.id)


def _regressions(issue: KnownIssue, candidate: Side, baseline: Side) -> Iterator[str]:
    """Scenario by scenario. That the baseline shows the issue elsewhere excuses nothing."""
    is_new = not baseline.has(issue)
    for scenario in candidate.by_scenario:
        if showing := candidate.showing(issue, scenario):
            before, after = baseline.rate(issue, scenario), candidate.rate(issue, scenario)
            lacked = is_new and not (before.attempts and issue.affects(baseline.version))
            if lacked or (before.attempts and rates.is_worse(before, after, racy=issue.racy)):
                finding = next(f for f in showing[0].judgement.findings if issue.id in f.known_issues)
                earlier = f"{before} on the baseline" if before.attempts else "no verdict on the baseline"
                said = f"{scenario} shows known issue {issue.id} in {after} attempt(s), against {earlier}"
                evidence = f"{finding.signature}: {words.first_lines(finding.message)}"
                yield "\n".join(filter(None, [said, issue.summary, evidence, issue.link]))


def _drain_times(candidate: Side, baseline: Side, policy: Policy) -> Iterator[str]:
    for scenario in candidate.by_scenario:
        before, after = baseline.drain_time(scenario), candidate.drain_time(scenario)
        if before is not None and after is not None and policy.is_notable(before, after):
            change = "slower" if after > before else "faster"
            yield f"{scenario} is {change}: {before:.1f} s on the baseline, {after:.1f} s now"
