"""Compares the candidate's results with the policy and with the baseline's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Literal

from drainproof.diff import words as change_words
from drainproof.diff.changes import Change
from drainproof.gate import comparison, rates, twisted_failures
from drainproof.gate.policy import CORE_SUITES, Policy, line_to_accept
from drainproof.judging.known_issues import KnownIssue, covers
from drainproof.judging.results import Result, Run, judged
from drainproof.report import words
from drainproof.support.luck import Rate

Ruling = Literal["may ship", "blocked", "inconclusive"]

# Of these sections, the terminal gives only the count.
BACKGROUND = (
    "Fixed by version number, not seen in this run",
    "Unchanged by version number, not seen in this run",
)

_MOST_UNJUDGED_TWISTS = 0.2
_MAX_SIGHTINGS = 3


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

    def failed(self) -> set[str]:
        return {result.scenario for result in self.run.results if result.judgement.outcome == "failed"}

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

    def lacks(self, issue: KnownIssue) -> bool:
        """Its own scenario ran to its end, and nothing showed it. For a racy issue that proves nothing."""
        missed = any(
            issue.id in result.judgement.not_reproduced
            or (
                issue.is_shown_by(result.scenario)
                and result.judgement.outcome == "passed"
                and not result.twist
            )
            for result in self.run.results
        )
        return missed and not issue.racy and not self.shows(issue)

    def has(self, issue: KnownIssue) -> bool:
        """By its version, unless it is shown to be patched."""
        return self.shows(issue) or (issue.affects(self.version) and not self.lacks(issue))

    def scenarios_of(self, issue: KnownIssue) -> list[str]:
        """Those of the run that are written to show it."""
        return [name for name, (r, *_) in self.by_scenario.items() if issue.is_shown_by(name) and not r.twist]

    def drain_time(self, scenario: str) -> float | None:
        times = [result.figures.drain for result in judged(self.by_scenario.get(scenario, ()))]
        return median(found) if (found := [time for time in times if time is not None]) else None


@dataclass
class Decision:
    regressions: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # that the baseline does not show to be new
    shared: list[str] = field(default_factory=list)  # failures under a twist that the baseline has too
    presumed: list[str] = field(default_factory=list)  # regressions by version, which no run could settle
    changes: list[str] = field(default_factory=list)  # that nothing explains
    explained: list[str] = field(default_factory=list)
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
        if self.regressions or self.failures or self.changes:
            return "blocked"
        return "inconclusive" if self.doubts else "blocked" if self.presumed else "may ship"

    def sections(self) -> dict[str, list[str]]:
        """Each item is one thing, so that a section's length is its count."""
        sections = {
            "Regressions": self.regressions + self.presumed,
            "Failures": self.failures,
            "What this release changes about drains, with nothing to explain it": self.changes,
            "Required, but without a verdict": self.doubts,
            "Failures under a twist that the baseline has too": self.shared,
            "Accepted by the policy": self.accepted,
            "Fixes": self.fixes,
            "What this release changes about drains, as known issues come and go": self.explained,
            "Unchanged known issues": self.unchanged,
            "Changes in drain time": self.drain_times,
            "Not judged, as the policy allows": self.excused,
            **dict(zip(BACKGROUND, (self.presumed_fixes, self.presumed_unchanged), strict=True)),
        }
        return {title: items for title, items in sections.items() if items}


def decide(
    candidate: Side,
    baseline: Side | None,
    policy: Policy,
    issues: Sequence[KnownIssue],
    changes: Sequence[Change] = (),
) -> Decision:
    decision = Decision(doubts=list(_doubts(candidate, policy)), excused=list(_excused(candidate, policy)))
    blocking = blocking_failures(candidate, baseline)
    for scenario in candidate.by_scenario:
        _compare_outcomes(decision, scenario, candidate, baseline, blocks=scenario in blocking)
    for issue in issues:
        _compare_issue(decision, issue, candidate, baseline, policy)
    for change in changes:
        _weigh_change(decision, change, policy)
    if baseline and judged(candidate.run.results):
        decision.drain_times += _drain_times(candidate, baseline, policy)
        decision.doubts += [f"on the baseline, {problem}" for problem in baseline.run.problems]
        if not judged(baseline.run.results):
            decision.doubts.append("no scenario reached a verdict on the baseline, so nothing was compared")
    return decision


def blocking_failures(candidate: Side, baseline: Side | None) -> set[str]:
    twisted = _twisted_failures(candidate, baseline) if baseline else {}
    return candidate.failed() - {name for name, failures in twisted.items() if failures.are_shared}


def _twisted_failures(candidate: Side, baseline: Side) -> dict[str, twisted_failures.Failures]:
    return {
        name: twisted_failures.Failures(baseline.by_scenario[name], candidate.by_scenario[name])
        for name in candidate.failed() & baseline.by_scenario.keys()
        if candidate.by_scenario[name][0].twist
    }


def contested(new: str, old: str, issues: Sequence[KnownIssue]) -> list[KnownIssue]:
    """Those that the candidate may have and the baseline may lack, going by their versions."""
    return [issue for issue in issues if issue.may_affect(new) and not issue.is_sure_to_affect(old)]


def further_attempts(
    candidate: Side, baseline: Side, policy: Policy, issues: Sequence[KnownIssue], changes: Sequence[Change]
) -> dict[str, int]:
    """How many more attempts each scenario needs on both builds, before luck is ruled out."""
    tried = {
        name: min(len(results), len(baseline.by_scenario[name]))
        for name, results in candidate.by_scenario.items()
        if name in baseline.by_scenario
    }
    unproven = [
        c for c in changes if not (c.issues or comparison.is_proven(c) or policy.reason_to_accept(c.id))
    ]
    wanted = comparison.further_attempts(unproven, tried)
    unseen = [
        name
        for issue in contested(candidate.version, baseline.version, issues)
        if issue.racy and not (candidate.shows(issue) or policy.reason_to_accept(issue.id))
        for name in candidate.scenarios_of(issue)
        if judged(candidate.by_scenario[name])
    ]
    failing = _twisted_failures(candidate, baseline)
    if len(failing) > twisted_failures.MOST_PURSUED or candidate.failed() - failing.keys():
        failing = {}  # it is blocked whatever they come to
    for fewer, attempts in zip((0, *rates.ROUNDS), rates.ROUNDS, strict=False):
        unsettled = [name for name, failures in failing.items() if failures.are_open(attempts)]
        for name in (*undecided(candidate, baseline, policy, issues, attempts), *unseen, *unsettled):
            if name in tried and fewer <= tried[name] < attempts:
                wanted[name] = max(attempts, wanted.get(name, 0))
    return {name: attempts - tried[name] for name, attempts in wanted.items()}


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
            if issue.may_affect(baseline.version) or baseline.has(issue)  # or else one sighting is enough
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
    twisted = [candidate.outcomes(name) for name, (first, *_) in candidate.by_scenario.items() if first.twist]
    applied = [outcomes - {"skipped"} for outcomes in twisted if outcomes != {"skipped"}]
    if (unjudged := applied.count({"inconclusive"})) > max(2, _MOST_UNJUDGED_TWISTS * len(applied)):
        yield f"{unjudged} of the {len(applied)} twisted runs were inconclusive"


def _excused(candidate: Side, policy: Policy) -> Iterator[str]:
    def why(result: Result) -> str:
        if result.twist and result.judgement.outcome == "skipped":
            return "skipped under a twist, which could not apply"
        named = f" ({result.scenario})" if result.twist else ""
        return f"{result.judgement.outcome}{named}: {words.gist(result.judgement)}"

    reasons = Counter(why(result) for result in _unjudged(candidate) if policy.excuses(result))
    return (f"{count} {reason}" for reason, count in reasons.most_common())


def _compare_outcomes(
    decision: Decision, scenario: str, candidate: Side, baseline: Side | None, *, blocks: bool
) -> None:
    results = candidate.by_scenario[scenario]
    before = baseline.outcomes(scenario) if baseline else set()
    if failed := [result for result in results if result.judgement.outcome == "failed"]:
        rate = f" in {len(failed)} of {len(results)} attempts" if len(results) > 1 else ""
        said = f"{scenario} failed{rate}{', as on the baseline' if 'failed' in before else ''}"
        is_new = before and before <= {"passed", "known"}
        section = decision.shared if not blocks else decision.regressions if is_new else decision.failures
        section.append(f"{said}: {words.gist(failed[0].judgement)}")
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
        baseline and candidate.has(issue) and not (issue.may_affect(baseline.version) or baseline.has(issue))
    )
    if (seen or presumed) and (reason := policy.reason_to_accept(issue.id)):
        decision.accepted.append(f"known issue {issue.id}: {reason}")
    elif seen:
        decision.regressions.append(_in_full(issue, *seen[:_MAX_SIGHTINGS], *_more(seen)))
    elif presumed:
        decision.presumed.append(_in_full(issue, _why_unseen(issue, candidate)))
    elif candidate.shows(issue):
        decision.unchanged.append(line("seen in this run" + (", and racy" if issue.racy else "")))
    elif candidate.has(issue):
        decision.presumed_unchanged.append(f"known issue {issue.id}: {issue.summary}")
    elif issue.affects(candidate.version):
        if not baseline or baseline.has(issue):
            decision.fixes.append(line("did not reproduce"))
    elif baseline and baseline.shows(issue):
        decision.fixes.append(line("seen on the baseline only"))
    elif baseline and baseline.has(issue):
        decision.presumed_fixes.append(f"known issue {issue.id}: {issue.summary}")


def _in_full(issue: KnownIssue, *evidence: str) -> str:
    lines = (
        f"known issue {issue.id}: {issue.summary}",
        *evidence,
        issue.link,
        line_to_accept("issue", issue.id),
    )
    return "\n".join(filter(None, lines))


def _more(sightings: Sequence[str]) -> list[str]:
    return [f"{more} more scenario(s) show it."] if (more := len(sightings) - _MAX_SIGHTINGS) > 0 else []


def _why_unseen(issue: KnownIssue, candidate: Side) -> str:
    results = [result for name in candidate.scenarios_of(issue) for result in candidate.by_scenario[name]]
    if attempts := len(judged(results)):
        why = f"{'it is a race, so ' * issue.racy}{attempts} attempt(s) without it prove nothing"
    elif results:
        why = f"its scenario was {results[0].judgement.outcome}: {words.gist(results[0].judgement)}"
    else:
        why = "no scenario that is written to show it has run"
    return f"Only the candidate's version has it. It was not seen, but {why}."


def _weigh_change(decision: Decision, change: Change, policy: Policy) -> None:
    if reason := policy.reason_to_accept(change.id):  # then it has had no further attempts
        decision.accepted.append(f"change {change.id}: {reason}\n{change_words.sentence(change.shift)}")
    elif comparison.is_proven(change):
        told, issues = change_words.describe(change), " or ".join(sorted(change.issues))
        if issues:
            decision.explained.append(f"{told}\nKnown issue {issues} explains it.")
        else:
            decision.changes.append(f"{told}\n{line_to_accept('change', change.id)}")


def _regressions(issue: KnownIssue, candidate: Side, baseline: Side) -> Iterator[str]:
    """Scenario by scenario. That the baseline shows the issue elsewhere excuses nothing."""
    is_new = not baseline.has(issue)
    for scenario in candidate.by_scenario:
        if showing := candidate.showing(issue, scenario):
            before, after = baseline.rate(issue, scenario), candidate.rate(issue, scenario)
            lacked = is_new and not (before.attempts and issue.may_affect(baseline.version))
            if lacked or (before.attempts and rates.is_worse(before, after, racy=issue.racy)):
                finding = next(f for f in showing[0].judgement.findings if issue.id in f.known_issues)
                earlier = f"{before} on the baseline" if before.attempts else "no verdict on the baseline"
                said = f"{scenario} shows it in {after} attempt(s), against {earlier}."
                yield f"{said}\n{finding.signature}: {words.first_lines(finding.message)}"


def _drain_times(candidate: Side, baseline: Side, policy: Policy) -> Iterator[str]:
    for scenario in (name for name, (first, *_) in candidate.by_scenario.items() if not first.twist):
        before, after = baseline.drain_time(scenario), candidate.drain_time(scenario)
        if before is not None and after is not None and policy.is_notable(before, after):
            change = "slower" if after > before else "faster"
            yield f"{scenario} is {change}: {before:.1f} s on the baseline, {after:.1f} s now"
