"""One run of one scenario, as far as a comparison needs it."""

from dataclasses import dataclass, replace
from pathlib import Path

from drainproof.diff import facts
from drainproof.diff.fact import Fact
from drainproof.diff.facts import Facts
from drainproof.history.file import History
from drainproof.history.records import Allocation, Gap, Header, NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding, Judgement
from drainproof.judging.judge import Judge


@dataclass(frozen=True)
class Attempt:
    path: Path
    header: Header
    judgement: Judgement
    facts: Facts
    seconds: float
    comparable: bool  # otherwise its only fact is that it reached no verdict

    @classmethod
    def load(cls, path: Path, judge: Judge) -> "Attempt":
        timeline = Timeline(History.load(path))
        header, end, judgement = timeline.header, timeline.end, judge(timeline)
        # What ran to its end is worth reading, even if a slow machine has left a rule in doubt.
        whole = end.how == "finished" and timeline.nodes and not timeline.all(Gap)
        comparable = bool(whole) or judgement.outcome in ("failed", "known")
        found = facts.of(timeline) if comparable else {}
        if end.how != "skipped":
            ending = "runs to its end" if end.how == "finished" else f"breaks {end.name or 'an assertion'}"
            said = (ending if comparable else "reaches no verdict",)
            fact = Fact("How the scenario ends", "the scenario", said, steady=comparable)
            found[fact.about, fact.of] = [fact]
        if any(issue.racy and issue.id in judgement.known_issues for issue in judge.known_issues):
            found = {key: [replace(fact, steady=False) for fact in said] for key, said in found.items()}
        return cls(path, header, judgement, found, end.at - header.at, comparable)

    @property
    def issues(self) -> frozenset[str]:
        return frozenset(self.judgement.known_issues)

    def may_owe(self, issue: str, fact: Fact) -> bool:
        """Whether this known issue can have made it so. One that struck only some jobs spares the others."""
        struck = [_jobs_in(finding) for finding in self.judgement.findings if issue in finding.known_issues]
        everything = bool(self.judgement.cut_short) or not fact.job_id
        return any(everything or not jobs or fact.job_id in jobs for jobs in struck)


def _jobs_in(finding: Finding) -> set[str]:
    """None, if it is about a whole node."""
    if any(isinstance(record, NodeState) for record in finding.evidence):
        return set()
    return {record.job_id for record in finding.evidence if isinstance(record, Allocation)}
