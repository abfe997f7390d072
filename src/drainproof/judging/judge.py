"""From a history to one of the five outcomes."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from drainproof.errors import BadInput, unknown
from drainproof.history import holes
from drainproof.history.file import History
from drainproof.history.records import AgentNote, Event, Gap, Header, Process, Twisted
from drainproof.history.timeline import Timeline
from drainproof.judging import ending, examination, known_issues, rules
from drainproof.judging.examination import Case
from drainproof.judging.findings import STALE, Finding, Judgement, Outcome, Verdict
from drainproof.judging.known_issues import KnownIssue
from drainproof.judging.rules.base import Rule
from drainproof.judging.rules.no_panic import no_panic

_BLIND_WITH_FOREIGN_WORK = ("drain-finishes",)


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
        hearing = _Hearing(timeline, self._issues_of(timeline.header))
        hearing.check_the_history()
        hearing.apply(self.rules)
        hearing.set_aside_a_crash_before_any_drain()
        hearing.set_aside_what_a_watcher_cannot_tell()
        hearing.judge_the_ending(self._foregone(hearing.issues, timeline.header))
        hearing.check_that_it_showed_something()
        return self._conclude(hearing)

    def _issues_of(self, header: Header) -> list[KnownIssue]:
        """Those that the build may have, after those that are hunted."""
        hunted = [issue for issue in self.known_issues if issue.id in self.hunted]
        others = (issue for issue in self.known_issues if issue.id not in self.hunted)
        return hunted + [issue for issue in others if any(map(issue.may_affect, _versions(header)))]

    def _foregone(self, issues: list[KnownIssue], header: Header) -> set[str]:
        """Those that the scenario always meets on this build. A run that is to prove so cannot assume it."""
        return {
            issue.id
            for issue in issues
            if self.excuse_known and issue.id not in self.hunted and not issue.racy
            if issue.is_shown_by(header.scenario) and issue.is_sure_to_affect(header.nomad_version)
        }

    def _conclude(self, hearing: "_Hearing") -> Judgement:
        version = hearing.timeline.header.nomad_version
        missing = hearing.not_reproduced()
        findings = hearing.findings + [_stale(i, version) for i in missing if self.strict and not i.racy]
        outcome: Outcome
        if any(not (f.known_issue and self.excuse_known) or f.known_issue in self.hunted for f in findings):
            outcome = "failed"
        elif hearing.doubts:
            outcome = "inconclusive"
        else:
            outcome = "known" if findings else "passed" if hearing.pointless is None else "skipped"
        return Judgement(
            outcome=outcome,
            reason="\n".join(
                dict.fromkeys([hearing.pointless or ""] if outcome == "skipped" else hearing.doubts)
            ),
            findings=tuple(findings),
            verdicts=hearing.verdicts,
            not_reproduced=tuple(issue.id for issue in missing),
            cut_short=hearing.cut_short,
            unjudged=tuple(dict.fromkeys(hearing.unjudged)),
        )


class _Hearing:
    """The steps of judging one history, and what they have come to so far."""

    def __init__(self, timeline: Timeline, issues: list[KnownIssue]) -> None:
        self.timeline, self.issues = timeline, issues
        self.cases: list[Case] = []
        self.verdicts: dict[str, Verdict] = {}
        self.doubts: list[str] = []
        self.unjudged: list[str] = []
        self.cut_short = ""
        self.pointless = timeline.end.message if timeline.end.how == "skipped" else None  # why it is a skip
        self._is_whole = True
        self._crash = self._known_crash()

    @property
    def findings(self) -> list[Finding]:
        return [case.finding for case in self.cases]

    def check_the_history(self) -> None:
        timeline, crash = self.timeline, self._crash
        gaps = [gap for gap in timeline.all(Gap) if not (crash and gap.at >= crash.at)]
        # One that is skipped with its servers down leaves nobody to ask, and claims nothing.
        left_down = (o.start for o in timeline.outages if o.scope == "servers" and o.end == math.inf)
        doubted_until = min(left_down, default=math.inf) if timeline.end.how == "skipped" else math.inf
        self.doubts += [f"the history has a gap: {gap.reason}" for gap in gaps if gap.at < doubted_until]
        missing = [] if gaps or crash else list(holes.find(timeline))[:1]
        # A scenario that never got going has said why its history is bare.
        if timeline.nodes or timeline.end.how not in ("inconclusive", "skipped"):
            self.doubts += [f"the history is not whole: {hole}" for hole in missing]
        self._is_whole = not (gaps or missing)

    def apply(self, rules: Iterable[Rule]) -> None:
        readable = _until_the_gap(self.timeline) if self._crash else self.timeline
        cases: list[Case] = []
        for rule in rules:
            if rule.needs_every_event and not self._is_whole:
                self.verdicts[rule.name] = "unknown"
            else:
                judged = readable if rule.needs_every_event else self.timeline
                self.verdicts[rule.name] = examination.apply(rule, judged, cases, self.doubts, self.unjudged)
        self.cases = [self._attributed(case) for case in cases]

    def set_aside_a_crash_before_any_drain(self) -> None:
        familiar = [case.finding.name == no_panic.name and self._alike(case) for case in self.cases]
        if familiar and all(familiar) and not self.timeline.drains:
            self.doubts.append(f"before any drain, {self.findings[0].message.splitlines()[0]}")
            self.cases = [case for case in self.cases if case.finding.known_issue]

    def set_aside_what_a_watcher_cannot_tell(self) -> None:
        """It sees no election, restart, pause or collection, nor what happened before it came."""
        if not self.timeline.header.watched:
            return
        broken, proven = {finding.name for finding in self.findings}, []
        for case in self.cases:
            alike = self._alike(case)
            if case.finding.known_issue or not (alike or case.late):
                proven.append(case)
            else:
                why = f"known issue {' or '.join(alike)}" if alike else "an election, a restart or a pause"
                self.doubts.append(f"{case.finding.message}. That may be {why}, which a watcher cannot see")
        self.cases = proven
        self.verdicts |= dict.fromkeys(broken - {finding.name for finding in self.findings}, "unknown")

    def judge_the_ending(self, foregone: set[str]) -> None:
        end = self.timeline.end
        where = f" at {end.location}" if end.location else ""
        if end.how in ("finished", "skipped"):
            return
        own = self._attributed(Case(ending.finding(end), self.timeline))
        stuck = [case for case in self.cases if ending.was_waiting_for(end, case)]
        met = {name for case in (own, *stuck) for name in case.finding.known_issues}
        if self._crash and ending.follows_from_a_crash(end):
            self.cut_short = f"{self._crash.agent} crashed, and the scenario ended{where}"
        elif (brought_on := self._brought_on_by_the_twist()) and not (
            own.finding.known_issue or end.own_fault
        ):
            self.cut_short = f"the twist brought on known issue {brought_on}, and the scenario ended{where}"
        elif doubt := ending.doubt(self.timeline, foregone=bool(foregone & met)):
            self.doubts.append(doubt)
        elif stuck:
            if all(case.finding.known_issue for case in stuck):
                self.cut_short = f"a drain was stuck, and the scenario gave up waiting{where}"
        elif not any(finding.name == end.name and not finding.known_issue for finding in self.findings):
            self.cases.append(own)
            if own.finding.known_issue:
                self.cut_short = f"the scenario ended{where or ' at that assertion'}"

    def check_that_it_showed_something(self) -> None:
        timeline = self.timeline
        if timeline.end.how == "finished" and not (self.doubts or self._crash):
            if (unexercised := _unexercised(timeline, self.verdicts)) and timeline.header.twist:
                self.pointless = f"the twist {timeline.header.twist} does not apply: {unexercised[0]}"
            else:
                self.doubts += unexercised
            self.doubts += holes.unexplained_shortages(timeline) if timeline.header.ours else ()
            if timeline.header.watched and not (self.cases or _moved_anything(timeline)):
                self.doubts.append("no drain was seen to do anything, so nothing was judged")

    def not_reproduced(self) -> list[KnownIssue]:
        """None, if a finding has no known cause: that may be the issue in another shape."""
        header, end = self.timeline.header, self.timeline.end
        if (
            end.how != "finished"
            or self.doubts
            or header.twist
            or not all(f.known_issue for f in self.findings)
        ):
            return []
        return [
            issue
            for issue in self.issues
            if issue.is_shown_by(header.scenario) and not self._has_shown(issue)
            if any(map(issue.is_sure_to_affect, _versions(header)))
        ]

    def _brought_on_by_the_twist(self) -> str | None:
        """A known issue that a rule has found since the twist fired, and that is not the scenario's own.

        Its later checks then say nothing new. They are judged where the scenario runs without the twist.
        """
        timeline = self.timeline
        fired_at = min((twist.at for twist in timeline.all(Twisted)), default=math.inf)
        its_own = {issue.id for issue in self.issues if issue.is_shown_by(timeline.header.scenario)}
        since = (f for f in self.findings if any(record.at > fired_at for record in f.evidence))
        return next((f.known_issue for f in since if f.known_issue and f.known_issue not in its_own), None)

    def _known_crash(self) -> AgentNote | None:
        """The first panic or exit, if it is a known issue. It explains the gap and time-outs that follow."""
        cases: list[Case] = []
        examination.apply(no_panic, self.timeline, cases, [], [])
        if cases and self.timeline.drains and self._attributed(cases[0]).finding.known_issue:
            return cases[0].scene.shown(AgentNote)[0]
        return None

    def _attributed(self, case: Case) -> Case:
        """The same case, with every known issue whose cause it shows."""
        if not (names := [i.id for i in self.issues if i.caused(case, self._has_shown(i))]):
            return case
        finding = replace(case.finding, known_issue=names[0], also_known=tuple(names[1:]))
        return dataclasses.replace(case, finding=finding)

    def _has_shown(self, issue: KnownIssue) -> bool:
        return any(issue.id in finding.known_issues for finding in self.findings)

    def _alike(self, case: Case) -> list[str]:
        """The known issues that have its symptom, whatever its cause."""
        return [i.id for i in self.issues if i.explains(case.finding, self.timeline.header.scenario)]


def _versions(header: Header) -> list[str]:
    return list(filter(None, [header.nomad_version, header.upgraded_from]))


def _until_the_gap(timeline: Timeline) -> Timeline:
    """What was recorded before a crash can still be judged. A task that ran on had nobody to stop it."""
    if not (gaps := timeline.all(Gap)):
        return timeline
    until = max(
        record.at for record in timeline.records if isinstance(record, Event) and record.at <= gaps[0].at
    )
    records = [
        replace(record, until=min(record.until, until)) if isinstance(record, Process) else record
        for record in timeline.records
        if record.at <= until
    ]
    return Timeline(History(timeline.header, records, replace(timeline.end, at=until)))


def _unexercised(timeline: Timeline, verdicts: dict[str, Verdict]) -> list[str]:
    header, verdicts = timeline.header, {name.lower(): verdict for name, verdict in verdicts.items()}
    out_of_reach = [
        *(_BLIND_WITH_FOREIGN_WORK if header.foreign_work else ()),
        *([] if header.servers else [no_panic.name]),
    ]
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
