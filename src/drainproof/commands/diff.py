"""Says what the candidate does differently from the baseline, by the histories of their runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

from drainproof.commands import Exit, parser_for
from drainproof.diff import changes, words
from drainproof.diff.attempt import Attempt
from drainproof.diff.changes import Attempts
from drainproof.errors import BadInput
from drainproof.history import file
from drainproof.judging import results
from drainproof.judging.judge import Judge
from drainproof.judging.known_issues import KnownIssue
from drainproof.report import markdown
from drainproof.report.words import gist
from drainproof.support import redaction


def main(arguments: list[str]) -> int:
    parser = parser_for("diff", __doc__)
    add = parser.add_argument
    add("baseline", type=Path, metavar="BASELINE", help="the artifacts of one build's runs, or one history")
    add("candidate", type=Path, metavar="CANDIDATE", help="those of the build to compare with it")
    add("-v", "--verbose", action="store_true", help="also list the differences that may be luck")
    add("--known-issues-file", action="append", default=[], type=Path, metavar="FILE", help="more issues")
    add("--rules", action="append", default=[], type=Path, metavar="FILE", help="the rules that they name")
    given = parser.parse_args(arguments)
    judge = Judge.load(given.rules, given.known_issues_file)

    baseline, candidate = _load(given.baseline, judge), _load(given.candidate, judge)
    if not (common := sorted(baseline.keys() & candidate.keys())):
        raise BadInput(f"{given.baseline} and {given.candidate} have no scenario in common")
    for name in common:
        if (old := baseline[name][0].header.backend) != (new := candidate[name][0].header.backend):
            raise BadInput(f"{name} ran on the {old} backend for one build, and on {new} for the other")
    compared = [n for n in common if all(any(a.comparable for a in s[n]) for s in (baseline, candidate))]
    found = changes.find(baseline, candidate, judge.known_issues)
    shown = [change for change in found if change.is_shown]
    unsure = [change for change in found if not change.is_shown and change.differences[0].always]
    doubts = [*_doubts(given.baseline, baseline, common), *_doubts(given.candidate, candidate, common)]
    if not compared:
        doubts.append("no scenario reached its end on both builds")

    sections = {"What the candidate changes about drains": [words.describe(c) for c in shown if not c.issues]}
    for ids, explained in words.by_issue(shown).items():
        sections[_title(ids, baseline, judge.known_issues)] = list(map(words.describe, explained))
    sections["May be luck"] = list(map(words.describe, unsure)) if given.verbose else []
    sections["Not compared, or in doubt"] = doubts
    count = f"{len(shown)} change(s)" if shown else "Inconclusive" if doubts else "No change"
    headline = f"{count} from {_builds(baseline)} to {_builds(candidate)}, in {len(compared)} scenario(s)."
    if alone := len(baseline.keys() ^ candidate.keys()):
        headline += f" {alone} more ran on only one side."
    if unsure and not given.verbose:
        headline += f" {len(unsure)} difference(s) may be luck: -v lists them, and more attempts would tell."
    _announce(headline, {title: items for title, items in sections.items() if items})
    return Exit.BROKEN if shown else Exit.INCONCLUSIVE if doubts else Exit.GOOD


def _load(place: Path, judge: Judge) -> Attempts:
    found = changes.by_scenario(Attempt.load(path, judge) for path in file.found_in(place))
    for name, attempts in found.items():
        if len({(a.header.nomad_version, a.header.nomad_sha256) for a in attempts}) > 1:
            builds = _builds({name: attempts})
            raise BadInput(f"{place} holds runs of several builds, {builds}: give each build its own folder")
    return found


def _builds(side: Attempts) -> str:
    headers = (attempt.header for attempts in side.values() for attempt in attempts)
    names = {f"{h.nomad_version} ({h.nomad_sha256[:8]})".removesuffix(" ()") for h in headers}
    return f"Nomad {' and '.join(sorted(names))}"


def _doubts(place: Path, side: Attempts, common: Sequence[str]) -> Iterator[str]:
    for name in common:
        if all(attempt.judgement.outcome == "inconclusive" for attempt in side[name]):
            yield f"in {place}, {name} was inconclusive: {gist(side[name][0].judgement)}"
    for path in sorted(place.rglob(results.NAME)):
        run = results.Run.load(path.parent)
        yield from (f"in {path.parent}, {problem}" for problem in run.problems)
        if lost := {result.scenario for result in results.judged(run.results)} - side.keys():
            yield f"{path} names {len(lost)} scenario(s) whose histories are not there, such as {min(lost)}"


def _title(ids: Sequence[str], baseline: Attempts, issues: Sequence[KnownIssue]) -> str:
    had = {name for attempts in baseline.values() for attempt in attempts for name in attempt.issues}
    said = (
        f"known issue {issue.id} {'goes' if issue.id in had else 'comes'} ({issue.summary.rstrip('.')})"
        for issue in issues
        if issue.id in ids
    )
    return f"What changes as {' and '.join(said)}"


def _announce(headline: str, sections: dict[str, list[str]]) -> None:
    lines, summary = [], [f"## {markdown.escape(headline)}"]
    for title, items in sections.items():
        lines += [f"{title}:", *(indent(item, "    ")[2:] for item in items), ""]
        summary += markdown.section(markdown.escape(title), items)
    for line in "\n".join([*lines, headline]).split("\n"):
        print(redaction.printable(line))
    markdown.append("\n".join(summary))
