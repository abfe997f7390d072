"""Says what a drain is waiting for. Exits 0 only if the node is safe to power off. It only reads."""

import json
import sys
import time

from drainproof.commands import Exit, add_address_option, parser_for
from drainproof.errors import NomadError
from drainproof.judging import known_issues
from drainproof.live import connection, why
from drainproof.live.holders import Answer
from drainproof.nomad.survey import Survey, choose
from drainproof.support import durations, redaction

_POLL = 1.0


def main(arguments: list[str]) -> int:
    parser = parser_for("why", __doc__)
    add = parser.add_argument
    add("node", nargs="?", metavar="NODE", help="a name, an id or its prefix (default: every draining node)")
    add("--wait", default="0", metavar="DURATION", help="wait so long for it to become safe, such as 10m")
    add("--json", action="store_true", help="print one line of JSON for each node")
    add_address_option(parser)
    given = parser.parse_args(arguments)
    give_up = time.monotonic() + durations.seconds(given.wait)
    survey = connection.connect(given.address)
    listed = survey.nodes()
    if given.node is not None:
        nodes = [choose(listed, given.node)]
    elif not (nodes := sorted((node.state for node in listed if node.draining), key=lambda node: node.name)):
        print("No node is draining.", file=sys.stderr if given.json else sys.stdout)

    answers = _await_safe(survey, [node.id for node in nodes], give_up)
    for answer in answers:
        lines = [json.dumps(answer.as_json())] if given.json else answer.lines()
        print(*map(redaction.printable, lines), sep="\n")
    verdicts = {answer.safe for answer in answers}
    return Exit.BROKEN if False in verdicts else Exit.INCONCLUSIVE if None in verdicts else Exit.GOOD


def _await_safe(survey: Survey, node_ids: list[str], give_up: float) -> list[Answer]:
    told: object = None
    while True:
        try:
            answers = [why.ask(survey, node_id, known_issues.bundled()) for node_id in node_ids]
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
