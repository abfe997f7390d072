"""Says what a drain is waiting for. Exits 0 only if the node is safe to power off. It only reads."""

import json
import sys
import time

from drainproof.commands import Exit, add_address_option, parser_for
from drainproof.errors import BadInput, Inconclusive, NomadError
from drainproof.history.records import NodeState
from drainproof.judging import known_issues
from drainproof.live import connection, why
from drainproof.live.holders import Answer
from drainproof.nomad.visiting.survey import choose
from drainproof.support import durations, redaction

_POLL = 1.0
_LONGEST_STOP = "how long a task may take to stop, if Nomad has deleted what would tell (default: 1h)"


def main(arguments: list[str]) -> int:
    parser = parser_for("why", __doc__)
    add = parser.add_argument
    add("nodes", nargs="*", metavar="NODE", help="a name, an id or the beginning of one")
    add("--all", action="store_true", help="ask about every node that is draining, or closed by a drain")
    add("--wait", default="0", metavar="DURATION", help="wait so long for it to become safe, such as 10m")
    add("--longest-stop", default="1h", metavar="DURATION", help=_LONGEST_STOP)
    add("--json", action="store_true", help="print one line of JSON for each node")
    add_address_option(parser)
    given = parser.parse_intermixed_args(arguments)
    if given.nodes and given.all:
        raise BadInput("name nodes or give --all, not both")
    give_up = time.monotonic() + durations.seconds(given.wait)
    longest_stop = durations.seconds(given.longest_stop)
    survey = connection.connect(given.address)
    listed = survey.nodes()
    if not (nodes := [choose(listed, name) for name in given.nodes]):
        # A drain that Nomad calls complete may have left tasks running.
        found = (node.state for node in listed if node.draining or (given.all and _was_drained(node.state)))
        nodes = sorted(found, key=lambda node: node.name)
    if not nodes:
        print("No node is draining.", file=sys.stderr if given.json else sys.stdout)

    inquiry = why.Inquiry(survey, known_issues.bundled(), longest_stop)
    answers = _await_safe(inquiry, list(dict.fromkeys(node.id for node in nodes)), give_up)
    for answer in answers:
        lines = [json.dumps(answer.as_json())] if given.json else answer.lines()
        print(*map(redaction.printable, lines), sep="\n")
    verdicts = {answer.safe for answer in answers}
    if verdicts - {True}:
        return Exit.BROKEN if False in verdicts else Exit.INCONCLUSIVE
    if not (given.nodes or given.all):
        raise BadInput("no node was named, so none is called safe: name one, or give --all")
    if not answers:
        raise Inconclusive("no node is draining or drained, so none is called safe")
    return Exit.GOOD


def _was_drained(node: NodeState) -> bool:
    return bool(node.last_drain) and not node.eligible


def _await_safe(inquiry: why.Inquiry, node_ids: list[str], give_up: float) -> list[Answer]:
    told: object = None
    while True:
        try:
            answers = [inquiry.ask(node_id) for node_id in node_ids]
        except NomadError as error:
            if time.monotonic() >= give_up or error.status == 403:
                raise
            gist: object = str(error)
            lines = [f"Still trying: {error}"]
        else:
            holders = [holder for answer in answers for holder in answer.holders]
            hopeless = any(holder.reason == "hidden" for holder in holders)
            if hopeless or time.monotonic() >= give_up or all(answer.safe for answer in answers):
                return answers
            gist = [(holder.reason, holder.allocation and holder.allocation.id) for holder in holders]
            lines = [line for answer in answers for line in answer.lines()]
        if gist != told:
            print(*map(redaction.printable, lines), sep="\n", file=sys.stderr)
        told = gist
        time.sleep(max(min(_POLL, give_up - time.monotonic()), 0))
