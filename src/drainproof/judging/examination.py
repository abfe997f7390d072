"""Applies one rule to one history."""

import math
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from drainproof.bugs.scene import Scene
from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import AnyRecord
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding, Verdict
from drainproof.judging.rules.base import HELD, Observation, Rule, Unjudged, Violation

# A machine that starved the harness for this long may have starved Nomad too.
STARVED = 1.0


@dataclass(frozen=True)
class Case:
    """One failure in its history."""

    finding: Finding
    timeline: Timeline
    drain: DrainSpan | None = None
    lives: Sequence[Life] = ()
    at: float = math.inf
    late: bool = False  # lateness is the whole charge

    @property
    def scene(self) -> Scene:
        finding = self.finding
        return Scene(self.timeline, finding.evidence, finding.traits, self.drain, self.lives, self.at)


def apply(
    rule: Rule, timeline: Timeline, cases: list[Case], doubts: list[str], unjudged: list[str]
) -> Verdict:
    """Adds what the rule proves to `cases`, and what kept it from proving anything to `doubts`.

    What the history cannot show goes to `unjudged`.
    """
    try:
        observations = _observe(rule, timeline)
    except Exception as error:  # users write rules too, and their slips are not Nomad's
        doubts.append(f"the rule {rule.name} crashed: {type(error).__name__}: {error}{_line_in(rule, error)}")
        return "unknown"
    violations = [seen for seen in observations if isinstance(seen, Violation)]
    proven = [v for v in violations if not (v.late and timeline.stalled(*v.late) >= STARVED)]
    cases += [Case(_finding(rule, v), timeline, v.drain, v.lives, v.at, bool(v.late)) for v in proven]
    unjudged += (unseen := [seen.what for seen in observations if isinstance(seen, Unjudged)])
    if proven:
        return "broken"
    if violations:
        doubts.append(
            f"the machine was starved of CPU, so {rule.name} cannot be judged: {violations[0].message}"
        )
        return "unknown"
    return "unknown" if unseen else "held" if observations else "not exercised"


def _observe(rule: Rule, timeline: Timeline) -> list[Observation]:
    if not isinstance(yielded := rule.check(timeline), Iterable):
        raise TypeError("it must `yield` what it sees")
    observations = list(yielded)
    for seen in observations:
        if seen != HELD and not isinstance(seen, Violation | Unjudged):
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
