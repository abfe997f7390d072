"""A finding as a report for Nomad's maintainers. Its blocks of shell, in order, repeat it."""

import re
from collections.abc import Iterable

from drainproof.explore import shell_cluster
from drainproof.explore.ingredients import Ingredients
from drainproof.explore.shell_steps import Steps
from drainproof.history import actions
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding

BEGINNING = r"# [^\n]*\n\nSeen on Nomad .*\n## To reproduce\n"  # tells a report from other files

_LOOK = """\
for node in $(nomad node status -t '{{range .}}{{.ID}} {{end}}'); do
  nomad operator api /v1/node/$node </dev/null |
    jq -c '{Name, Status, SchedulingEligibility, Drain, LastDrain}'
done
nomad operator api '/v1/allocations?namespace=*' </dev/null |
  jq -r 'sort_by(.CreateIndex)[] | [.ID[:8], .Name, .NodeName, .DesiredStatus, .ClientStatus] | @tsv'
# What the tasks noted themselves, and when:
while read -r at id rest; do echo "$(date -ud @$at +%T.%2N) ${id:0:8} $rest"; done <journal |
  grep -vE ' (release .*|prepared)$'
grep -h -A12 -e '^panic' -e 'panicked' ./*.log"""


def write(finding: Finding, timeline: Timeline, ingredients: Ingredients, summary: str = "") -> str:
    """`summary` says in a sentence what goes wrong, if that is known."""
    steps, header = Steps(timeline, ingredients), timeline.header
    late = {added.node for added in timeline.asked(actions.AddNode)}
    jobs = [line for name, job in steps.jobs.items() for line in shell_cluster.job_file(name, job)]
    parts = [
        f"# {_plain(summary or finding.signature)}",
        f"Seen on Nomad {header.nomad_version}."
        + (f" Expected: {_plain(finding.promise)}." if finding.promise else ""),
        _block([finding.message], "text"),
        "## To reproduce",
        "On Linux, with `nomad`, `jq` and `openssl`, run these blocks in order in one `bash`. The agents "
        "listen only on loopback, admit no other user, and reach nothing else. Where the bug is a race, it "
        "may take several tries.",
        *_caveats(steps, ingredients),
        _folded("The cluster", _block(shell_cluster.set_up(timeline, ingredients, late))),
        _folded("The job files", _block(jobs)),
        _block(steps.lines),
        _folded(
            "Show the outcome, and stop the cluster", _block([_LOOK, *shell_cluster.tear_down(timeline)])
        ),
    ]
    return "\n\n".join(parts) + "\n"


def _caveats(steps: Steps, ingredients: Ingredients) -> list[str]:
    profile = ingredients.profile
    caveats = {
        "The steps that are marked `by other means` need a CSI plugin of your own, or a fault that no "
        "`nomad` command makes.": steps.lacking,
        "It was seen without the mutual TLS that these agents use.": not profile.closed,
        "It was seen with Consul, which these agents leave out.": profile.consul,
    }
    return [text for text, applies in caveats.items() if applies]


def _plain(text: str) -> str:
    return re.sub(r"([\\<>\[\]*&])", r"\\\1", " ".join(text.split()))


def _block(lines: Iterable[str], language: str = "sh") -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
