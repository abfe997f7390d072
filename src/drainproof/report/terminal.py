"""The words for a failure, and the closing summary."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from drainproof.findings import OUTCOMES, Finding, Judgement
from drainproof.history.timeline import Timeline
from drainproof.report import words
from drainproof.report.results import Result


def explain(judgement: Judgement, timeline: Timeline) -> str:
    """Each broken promise with the events that prove it, then whatever left the run in doubt."""
    parts = [_explain_finding(finding, timeline) for finding in judgement.findings]
    if judgement.reason:
        parts.append(f"Inconclusive: {judgement.reason}")
    return "\n\n".join(parts)


def _explain_finding(finding: Finding, timeline: Timeline) -> str:
    known = f" [known issue {finding.known_issue}]" if finding.known_issue else ""
    if finding.source == "assertion":
        title = "An assertion failed" if finding.name == "assertion" else f"Nomad broke {finding.name}"
        return f"{title}{known}\n{indent(finding.location, '  ')}\n{indent(finding.message, '  ')}"
    zero = timeline.drains[0].start.at if timeline.drains else timeline.header.at
    events = [f"  {r.at - zero:+8.2f} s  {words.describe(r, timeline)}" for r in finding.evidence]
    return "\n".join(
        [f"Nomad broke {finding.signature}: {finding.promise}{known}", f"  {finding.message}", *events]
    )


def summary(results: Sequence[Result]) -> list[str]:
    counts = Counter(result.judgement.outcome for result in results)
    known = Counter(issue for result in results for issue in result.judgement.known_issues)
    skips = Counter(result.judgement.reason for result in results if result.judgement.outcome == "skipped")
    return [
        *(f"known issue {issue}: seen in {count} scenario(s)" for issue, count in known.items()),
        *(
            f"known issue {issue} did not reproduce on {result.build.version} in {result.scenario}"
            for result in results
            for issue in result.judgement.not_reproduced
        ),
        *(f"skipped {count}: {reason}" for reason, count in skips.items()),
        ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES),
    ]
