"""Plain words for records, findings and times."""

import re
from collections import defaultdict
from collections.abc import Iterable

from drainproof.history import records
from drainproof.history.calls import Calls
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import STALE, Finding, Judgement

_EPOCH = re.compile(r"(?<![\w.])\d{10}\.\d+(?![\w.])")
_TRACEBACK = "Traceback (most recent call last):"
_DAY = 86400
_MAX_LINES = 4


def zero(timeline: Timeline) -> float:
    """The moment from which times are counted."""
    return timeline.drains[0].start.at if timeline.drains else timeline.header.at


def zero_name(timeline: Timeline) -> str:
    if not timeline.drains:
        return "the start of the scenario"
    which = "first drain" if len(timeline.drains) > 1 else "drain"
    return f"the start of the {which} of {timeline.drains[0].start.name}"


def relative(text: str, timeline: Timeline) -> str:
    """Rewrites the epoch numbers that a failed `assert` prints, as in `t+1.03s`."""

    def rewrite(match: re.Match[str]) -> str:
        offset = float(match[0]) - zero(timeline)
        return f"t{offset:+.2f}s" if abs(offset) < _DAY else match[0]

    return _EPOCH.sub(rewrite, text)


def title(finding: Finding) -> str:
    if finding.source == "rule":
        return f"Nomad broke {finding.signature}: {finding.promise}"
    if finding.name == STALE:
        return "The list of known issues is out of date"
    # Only a rule knows what Nomad promises. A scenario may expect anything.
    return "An assertion failed" if finding.name == "assertion" else f"The check {finding.name} failed"


def gist(judgement: Judgement) -> str:
    """One line on why it did not pass. What no known issue explains comes first."""
    if judgement.outcome not in ("failed", "known") or not judgement.findings:
        return first_lines(judgement.reason)
    finding = alike(judgement.findings)[0][0]
    said = first_lines(finding.message)
    if finding.source == "assertion" and said.startswith("assert") and finding.location:
        said = finding.location
    return f"{finding.signature}: {said}"


def first_lines(text: str) -> str:
    """Its first line and, while a line only leads up to the next, those that follow."""
    lines: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        lines.append(line.removeprefix("* "))
        if not line.endswith(":") or len(lines) == _MAX_LINES:
            break
    if lines[1:2] == [_TRACEBACK]:  # it has its cause at the end
        lines[1:] = [text.splitlines()[-1].strip()]
    return " ".join(lines)


def alike(findings: Iterable[Finding]) -> list[list[Finding]]:
    """One fault often yields many findings. These are grouped by signature, the unexplained first."""
    groups: dict[tuple[str, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[(finding.signature, *finding.known_issues)].append(finding)
    return sorted(groups.values(), key=lambda group: group[0].known_issue is not None)


def describe(record: records.Record, timeline: Timeline) -> str:
    match record:
        case records.NodeState():
            return f"{record.name} {node_state(record)}"
        case records.Allocation():
            where = timeline.node_name(record.node_id)
            return f"{timeline.label(record.id)} on {where} {_allocation_change(record, timeline)}"
        case records.TaskNote():
            said = {
                "start": "started",
                "signal": "got its stop signal",
                "alive": "still ran",
                "exit": "exited",
            }
            what = said.get(record.what, f"noted {record.what} {record.detail}".strip())
            return f"task {record.task} of {timeline.label(record.allocation_id)} {what}"
        case records.CsiNote():
            if record.call in ("Start", "Stop"):
                did = "started" if record.call == "Start" else "stopped"
                return f"the CSI plugin on {timeline.node_name(record.node_id)} {did}"
            step = (
                "began" if record.phase == "begin" else f"failed: {record.error}" if record.error else "ended"
            )
            volume = f" of {record.volume}" if record.volume else ""
            return f"CSI {record.call}{volume} for {timeline.node_name(record.node_id)} {step}"
        case records.AgentNote():
            return f"{record.agent} {record.what}: {record.text.partition(chr(10))[0]}"
        case records.Fault():
            return " ".join(filter(None, ["fault:", record.name, record.agent, record.detail]))
        case records.Action():
            return f"the scenario asked: {record.name} {record.target}"
        case records.Answer():
            return f"{' '.join(record.arguments)} was answered with {record.status}"
        case records.Measurement():
            return f"measured {record.name}: {record.value:.4g} {record.unit}".strip()
        case records.JobState():
            state = (
                "purged" if record.purged else "stopped" if record.stopped else f"at version {record.version}"
            )
            return f"job {record.id} is {state}"
        case records.Deployment():
            return f"the deployment of {record.job_id}, version {record.job_version}, is {record.status}"
        case records.Evaluation():
            return f"an evaluation of {record.job_id}, for {record.trigger}, is {record.status}"
        case records.Service():
            state = "registered" if record.registered else "deregistered"
            if record.provider == "consul":
                state += " in Consul" + (
                    ", but not passing" if record.registered and not record.passing else ""
                )
            return f"service {record.name} of {timeline.label(record.allocation_id)} was {state}"
        case records.Requests():
            where = timeline.label(record.allocation_id) if record.allocation_id else record.caller
            outcome = f"failed: {record.error}" if record.error else f"answered within {record.slowest:g} s"
            return f"{record.count} request(s) to {where} over {record.until - record.at:.1f} s, {outcome}"
        case records.Room():
            where = f" on {timeline.node_name(record.node_id)}" if record.node_id else ""
            return f"a dry run found {'no ' if not record.fits else ''}room for {record.job_id}{where}"
        case records.Fit():
            nodes = ", ".join(map(timeline.node_name, record.with_room)) or "no node"
            return f"by our own reckoning, {record.job_id}.{record.group} had room on {nodes}"
        case records.Misfit():
            return (
                f"by our own reckoning, {timeline.label(record.allocation_id)} did not fit: {record.lacking}"
            )
        case records.Process():
            whose = f"{'' if record.launcher else 'a child '}of task {record.task}"
            lasted = f"{record.until - record.at:.1f} s" + ("" if record.gone_at else ", until the end")
            return f"process {record.pid} {whose} of {timeline.label(record.allocation_id)} ran for {lasted}"
        case records.Disk():
            paths = [path for path in sorted(record.entries) if path.count("/") > 1]
            held = ", ".join(paths[:6]) + (", ..." if len(paths) > 6 else "")
            return f"the disk of {timeline.label(record.allocation_id)} held {held or 'nothing'}"
        case records.Stall():
            return f"the machine starved the harness for {record.seconds:.1f} s"
        case records.Gap():
            return f"the history has a gap: {record.reason}"
    return repr(record)


def calls(made: Calls) -> str:
    outage = f", none answered for {made.outage:.1f} s" if made.outage >= 0.1 else ""
    return f"{made.answered} answered, {made.failed} failed{outage}"


def node_state(node: records.NodeState) -> str:
    if node.drain:
        deadline = node.drain.deadline_at and f"deadline in {node.drain.deadline_at - node.at:.0f} s"
        terms = ["forced" if node.drain.force else deadline or "no deadline"]
        terms += ["ignoring system jobs"] if node.drain.ignore_system else []
        return f"is draining ({', '.join(terms)})"
    if node.eligible or not node.last_drain:
        return f"is {node.status} and {'eligible' if node.eligible else 'ineligible'}"
    by_deadline = node.deadline_reached and node.last_drain.status == "complete"
    return f"reports its drain {node.last_drain.status}{' by the deadline' if by_deadline else ''}"


def _allocation_change(state: records.Allocation, timeline: Timeline) -> str:
    life = timeline.lives.get(state.id)
    if state.found:
        return f"was found {state.status}{', and told to stop' if state.desired != 'run' else ''}"
    if life and state == life.placed:
        return "was placed"
    if life and state == life.ended:
        return f"ended as {state.status}"
    if life and state == life.stopped:
        return "was told to stop"
    if life and state == life.marked:
        return "was stopped by hand" if life.by_hand else "was marked for migration"
    return f"is {state.status}"
