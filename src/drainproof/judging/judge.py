"""From a history to one of the five outcomes."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from drainproof.errors import BadInput, unknown
from drainproof.history import holes
from drainproof.history.file import History
from drainproof.history.records import AgentNote, Event, Gap, Header
from drainproof.history.timeline import Timeline
from drainproof.judging import ending, examination, known_issues, rules
from drainproof.judging.causes import Case
from drainproof.judging.findings import STALE, Finding, Judgement, Outcome, Verdict
from drainproof.judging.known_issues import KnownIssue
from drainproof.judging.rules.base import Rule
from drainproof.judging.rules.no_panic import no_panic

_BLIND_WITH_FOREIGN_WORK = ("drain-finishes",)


@dataclass
class _Notes:
    """What judging one history has come to so far."""

    findings: list[Finding] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    cut_short: str = ""


@dataclass(frozen=True)
class Judge:
    rules: Sequence[Rule]
    known_issues: Sequence[KnownIssue] = ()
    excuse_known: bool = True
    strict: bool = False
    hunted: Collection[str] = ()  # known issues that count as failures, whatever the version

    @classmethod
    def load(
        cls,
        rule_files: Iterable[Path] = (),
        issue_files: Iterable[Path] = (),
        known: str = "xfail",
        hunted: Collection[str] = (),
    ) -> "Judge":
        """The built-in rules and known issues, and the user's. `known` is the value of `--known-issues`."""
        loaded = rules.load(rule_files)
        issues = known_issues.load(issue_files, loaded)
        for name in hunted:
            if name not in (ids := [issue.id for issue in issues]):
                raise BadInput(unknown("known issue", name, ids))
        return cls(loaded, issues, known != "fail", known == "strict", hunted)

    def __call__(self, timeline: Timeline) -> Judgement:
        header, notes = timeline.header, _Notes()
        versions = list(filter(None, [header.nomad_version, header.upgraded_from]))
        issues = [issue for issue in self.known_issues if issue.id in self.hunted]
        issues += [
            i for i in self.known_issues if any(map(i.may_affect, versions)) and i.id not in self.hunted
        ]

        crash = _known_crash(timeline, issues)
        gaps = [gap for gap in timeline.all(Gap) if not (crash and gap.at >= crash.at)]
        notes.doubts += [f"the history has a gap: {gap.reason}" for gap in gaps]
        readable = _until_the_gap(timeline) if crash else timeline
        # A scenario that never got going has said why its history is bare.
        missing = [] if gaps or crash else list(holes.find(timeline))[:1]
        if timeline.nodes or timeline.end.how not in ("inconclusive", "skipped"):
            notes.doubts += [f"the history is not whole: {hole}" for hole in missing]

        cases: list[Case] = []
        for rule in self.rules:
            if rule.needs_every_event and (gaps or missing):
                notes.verdicts[rule.name] = "unknown"
            else:
                judged = readable if rule.needs_every_event else timeline
                notes.verdicts[rule.name] = examination.apply(rule, judged, cases, notes.doubts)
        cases = [_attributed(case, issues, shown=()) for case in cases]
        if not timeline.drains and cases and all(_looks_like_a_known_crash(case, issues) for case in cases):
            notes.doubts.append(f"before any drain, {cases[0].finding.message.splitlines()[0]}")
            cases = [case for case in cases if case.finding.known_issue]
        if header.watched:
            cases = _beyond_doubt(cases, issues, notes)
        notes.findings = [case.finding for case in cases]
        self._judge_ending(timeline, cases, issues, notes, crash)
        if timeline.end.how == "finished" and not (notes.doubts or crash):
            notes.doubts += _unexercised(timeline, notes.verdicts)
            if header.watched and not (cases or _moved_anything(timeline)):
                notes.doubts.append("no drain was seen to do anything, so nothing was judged")
        return self._conclude(timeline, notes, issues)

    def _judge_ending(
        self,
        timeline: Timeline,
        cases: list[Case],
        issues: list[KnownIssue],
        notes: _Notes,
        crash: AgentNote | None,
    ) -> None:
        end = timeline.end
        where = f" at {end.location}" if end.location else ""
        if end.how in ("finished", "skipped"):
            return
        shown = [finding.known_issue for finding in notes.findings]
        own = _attributed(Case(ending.finding(end), timeline), issues, shown).finding
        foregone = any(i.id == own.known_issue and self._is_foregone(i, timeline.header) for i in issues)
        if crash and ending.follows_from_a_crash(end):
            notes.cut_short = f"{crash.agent} crashed, and the scenario ended{where}"
        elif doubt := ending.doubt(timeline, foregone=foregone):
            notes.doubts.append(doubt)
        elif stuck := [case for case in cases if ending.was_waiting_for(end, case)]:
            if all(case.finding.known_issue for case in stuck):
                notes.cut_short = f"a drain was stuck, and the scenario gave up waiting{where}"
        elif not any(finding.name == end.name and not finding.known_issue for finding in notes.findings):
            notes.findings.append(own)
            if own.known_issue:
                notes.cut_short = f"the scenario ended{where or ' at that assertion'}"

    def _is_foregone(self, issue: KnownIssue, header: Header) -> bool:
        """Whether the scenario always meets it on this build. A run that is to prove so cannot assume it."""
        assumed = self.excuse_known and issue.id not in self.hunted
        always = issue.is_shown_by(header.scenario) and not issue.racy
        return assumed and always and issue.is_sure_to_affect(header.nomad_version)

    def _conclude(self, timeline: Timeline, notes: _Notes, issues: list[KnownIssue]) -> Judgement:
        header, findings = timeline.header, notes.findings
        seen = {finding.known_issue for finding in findings}
        # A finding with no known cause may be the issue in another shape, so it cannot show the issue gone.
        missing = [
            issue
            for issue in issues
            if timeline.end.how == "finished" and not notes.doubts and None not in seen
            if issue.is_shown_by(header.scenario) and issue.id not in seen
            if any(map(issue.is_sure_to_affect, filter(None, [header.nomad_version, header.upgraded_from])))
        ]
        findings += [
            _stale(issue, header.nomad_version) for issue in missing if self.strict and not issue.racy
        ]
        outcome: Outcome
        if any(not (f.known_issue and self.excuse_known) or f.known_issue in self.hunted for f in findings):
            outcome = "failed"
        elif notes.doubts:
            outcome = "inconclusive"
        else:
            outcome = "known" if findings else "skipped" if timeline.end.how == "skipped" else "passed"
        return Judgement(
            outcome=outcome,
            reason=timeline.end.message if outcome == "skipped" else "\n".join(dict.fromkeys(notes.doubts)),
            findings=tuple(findings),
            verdicts=notes.verdicts,
            not_reproduced=tuple(issue.id for issue in missing),
            cut_short=notes.cut_short,
        )


def _attributed(case: Case, issues: list[KnownIssue], shown: Sequence[str | None]) -> Case:
    """The same case, with the known issue that caused it. `shown` are those that rules have found."""
    name = next((issue.id for issue in issues if issue.caused(case, issue.id in shown)), None)
    return dataclasses.replace(case, finding=replace(case.finding, known_issue=name))


def _beyond_doubt(cases: list[Case], issues: list[KnownIssue], notes: _Notes) -> list[Case]:
    """A watcher sees no election, restart, pause or collection, nor what happened before it came."""
    proven = []
    for case in cases:
        finding = case.finding
        alike = [issue.id for issue in issues if issue.explains(finding, case.timeline.header.scenario)]
        if finding.known_issue or not (alike or case.late):
            proven.append(case)
        else:
            why = f"known issue {' or '.join(alike)}" if alike else "an election, a restart or a pause"
            notes.doubts.append(f"{finding.message}. That may be {why}, which a watcher cannot see")
    for name in {case.finding.name for case in cases} - {case.finding.name for case in proven}:
        notes.verdicts[name] = "unknown"
    return proven


def _looks_like_a_known_crash(case: Case, issues: list[KnownIssue]) -> bool:
    scenario = case.timeline.header.scenario
    return case.finding.name == no_panic.name and any(i.explains(case.finding, scenario) for i in issues)


def _known_crash(timeline: Timeline, issues: list[KnownIssue]) -> AgentNote | None:
    """The first panic or exit, if it is a known issue. It explains the gap and time-outs that follow."""
    cases: list[Case] = []
    examination.apply(no_panic, timeline, cases, [])
    if cases and timeline.drains and _attributed(cases[0], issues, ()).finding.known_issue:
        return next(note for note in cases[0].finding.evidence if isinstance(note, AgentNote))
    return None


def _until_the_gap(timeline: Timeline) -> Timeline:
    """What was recorded before a crash can still be judged."""
    if not (gaps := timeline.all(Gap)):
        return timeline
    until = max(
        record.at for record in timeline.records if isinstance(record, Event) and record.at <= gaps[0].at
    )
    records = [record for record in timeline.records if record.at <= until]
    return Timeline(History(timeline.header, records, replace(timeline.end, at=until)))


def _unexercised(timeline: Timeline, verdicts: dict[str, Verdict]) -> list[str]:
    header, verdicts = timeline.header, {name.lower(): verdict for name, verdict in verdicts.items()}
    out_of_reach = [*_BLIND_WITH_FOREIGN_WORK * header.foreign_work, *[no_panic.name] * (not header.servers)]
    return [
        f"the scenario has to exercise {name}, but nothing in its history bore on that rule"
        if name in verdicts
        else f"the scenario has to exercise an {unknown('rule', name, verdicts)}"
        for name in header.exercises
        if verdicts.get(name) in (None, "not exercised") and name not in out_of_reach
    ]


def _moved_anything(timeline: Timeline) -> bool:
    return any(drain.end for drain in timeline.drains) or any(
        life.drained for life in timeline.lives.values()
    )


def _stale(issue: KnownIssue, version: str) -> Finding:
    message = f"known issue {issue.id} did not reproduce on {version}: if it is fixed, add that to `fixed`"
    return Finding(source="assertion", name=STALE, message=message)
