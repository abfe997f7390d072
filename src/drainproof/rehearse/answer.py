"""The verdict of a rehearsal, with all that it rests on."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct, structs

from drainproof.budgets.entries import Accepted
from drainproof.history.records import JobKey
from drainproof.history.timeline import Timeline
from drainproof.judging import availability, known_issues, rules
from drainproof.judging.findings import Judgement
from drainproof.judging.judge import Judge
from drainproof.rehearse import accepting
from drainproof.rehearse.findings import NOT_MODELLED
from drainproof.rehearse.jobfiles import Reading
from drainproof.rehearse.play import Outcome
from drainproof.rehearse.question import Tolerance
from drainproof.rehearse.rows import Row, rows_of
from drainproof.rehearse.snapshot import Omission
from drainproof.rehearse.staging import Setting
from drainproof.support.durations import in_words

VERSION = 2  # in 1, an outage was the time with no task running

# The other rules are about what clients do, and here those are ours.
_SERVER_RULES = (
    "complete-means-stopped no-placement-on-ineligible max-parallel system-last deadline-honoured "
    "drain-finishes replacement-waits work-returns runs-once stays-closed only-drained-nodes drain-advances "
    "no-panic no-data-race"
)

Verdict = Literal["safe", "unsafe", "inconclusive"]


class DrainForecast(Struct, frozen=True, kw_only=True):
    node: str
    seconds: float | None  # None if it never ends
    deadline_reached: bool


@dataclass(frozen=True, kw_only=True)
class Forecast:
    timeline: Timeline
    rows: list[Row]
    drains: list[DrainForecast]
    judgement: Judgement  # of Nomad itself
    omissions: list[Omission]
    assumptions: list[str]
    reading: Reading
    accepted: Sequence[Accepted] = ()

    @property
    def verdict(self) -> Verdict:
        doubts = [omission.job for omission in self.omissions if omission.decisive]
        if any(row.counted and row.job not in doubts for row in self.rows):
            return "unsafe"
        if doubts:  # the real drain may never meet a bug that an untrue copy does
            return "inconclusive"
        if self.nomad_is_at_fault:
            return "unsafe"
        return "inconclusive" if self.judgement.outcome == "inconclusive" else "safe"

    @property
    def nomad_is_at_fault(self) -> bool:
        """It broke a promise in a new way, or a known bug held a drain."""
        held = any(
            finding.name in ("drain-finishes", "drain-advances") for finding in self.judgement.findings
        )
        late = any(drain.deadline_reached or drain.seconds is None for drain in self.drains)
        return self.judgement.outcome == "failed" or (held and late)

    def as_document(self) -> dict[str, object]:
        return {
            "version": VERSION,
            "verdict": self.verdict,
            "groups": [row.answer for row in self.rows],
            "drains": self.drains,
            "not_modelled": [str(omission) for omission in self.omissions],
            "assumed": self.assumptions,
            "files": {
                "read": list(map(str, self.reading.paths)),
                "left_out": {str(path): why for path, why in self.reading.left_out.items()},
            },
        }


def conclude(
    outcome: Outcome, slowest: Callable[[], Outcome | None], setting: Setting, tolerance: Tolerance
) -> Forecast:
    """`slowest` gives the same with every guess at its worst. Only an answer that is safe needs it."""
    timeline = Timeline(outcome.history)
    omissions = [*setting.omissions, *outcome.omissions, *_unsuited(timeline, outcome, setting)]
    if tolerance.accepts_all:
        tolerance = _accepting_all(outcome, slowest(), omissions, setting, tolerance)
    likely = _accepting(tolerance, map(accepting.by_likely_guesses, tolerance.budgets.file.accepted))
    rows = list(rows_of(timeline, outcome, setting, likely))
    waived = {row.job for row in rows if tolerance.budgets.accepts(row.job, row.answer.group, NOT_MODELLED)}
    omissions = [structs.replace(o, decisive=False) if o.job in waived else o for o in omissions]
    answer = Forecast(
        timeline=timeline,
        rows=rows,
        drains=[
            DrainForecast(
                node=drain.start.name,
                seconds=round(drain.ended_at - drain.start.at, 1) if drain.end else None,
                deadline_reached=drain.deadline_reached and not drain.spec.force,
            )
            for drain in timeline.drains
        ],
        judgement=judge(timeline),
        omissions=list(_bearing_on({row.job for row in rows if row.touched}, omissions)),
        assumptions=setting.assumptions,
        reading=setting.reading,
        accepted=tolerance.budgets.file.accepted,
    )
    if answer.verdict == "safe" and (worst := slowest()):
        at_worst = rows_of(Timeline(worst.history), worst, setting, tolerance)
        doubts = [_doubt(row, setting) for row in at_worst if row.counted]
        return replace(answer, omissions=[*answer.omissions, *doubts])
    return answer


def _accepting(tolerance: Tolerance, accepted: Iterable[Accepted]) -> Tolerance:
    file = structs.replace(tolerance.budgets.file, accepted=tuple(accepted))
    return replace(tolerance, budgets=replace(tolerance.budgets, file=file))


def _accepting_all(
    outcome: Outcome, worst: Outcome | None, omissions: list[Omission], setting: Setting, tolerance: Tolerance
) -> Tolerance:
    likely, slowest = (
        list(rows_of(Timeline(each.history), each, setting, _accepting(tolerance, ()))) if each else []
        for each in (outcome, worst)
    )
    doubted = (omission.job for omission in omissions if omission.decisive)
    return _accepting(
        tolerance, accepting.entries_for(likely, slowest, doubted, tolerance.budgets.file.accepted)
    )


def _doubt(row: Row, setting: Setting) -> Omission:
    timings = setting.plan.timings
    guesses = timings[row.job, row.answer.group].guesses or {
        g: 0 for t in timings.values() for g in t.guesses
    }
    first = row.counted[0]
    at_worst = (
        f"{first.name} of {in_words(row.answer.outage_seconds)}" if first.name == "outage" else first.name
    )
    what = f"{', and '.join(guesses)}. At worst, its group {row.answer.group} has the finding {at_worst}"
    return Omission(what=what, job=row.job, decisive=True)


def _unsuited(timeline: Timeline, outcome: Outcome, setting: Setting) -> Iterator[Omission]:
    """If no made-up node suits a group at all, the fault may be ours."""
    placed = availability.by_group(timeline)
    for (job, group), why in outcome.no_room.items() if setting.made_up else ():
        if (job, group) not in placed:
            what = f"a node that suits its group {group} ({why}): describe one with --fleet"
            yield Omission(what=what, job=job, decisive=True)


def judge(timeline: Timeline, names: str = _SERVER_RULES) -> Judgement:
    chosen = [rule for rule in rules.BUILT_IN if rule.name in names.split()]
    return Judge(chosen, known_issues.bundled())(timeline)


def _bearing_on(jobs: Collection[JobKey], omissions: list[Omission]) -> Iterator[Omission]:
    return (omission for omission in dict.fromkeys(omissions) if not omission.job or omission.job in jobs)
