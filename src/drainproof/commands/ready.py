"""Says whether nodes may be drained now. It only reads.

Exits 0 for go, 1 for no-go, 2 on bad input, and 3 if it cannot tell.
"""

import json
import sys
import time

from drainproof.budgets import Budgets
from drainproof.commands import Exit, add_address_option, add_budgets_option, parser_for, twin_options
from drainproof.errors import BadInput, NomadError
from drainproof.live import connection
from drainproof.nomad.visiting.survey import choose
from drainproof.ready.answer import Readiness
from drainproof.ready.check import Check
from drainproof.support import durations, redaction

_POLL = 1.0
_EXITS = {"go": Exit.GOOD, "no-go": Exit.BROKEN, "cannot-tell": Exit.INCONCLUSIVE}


def main(arguments: list[str]) -> int:
    parser = parser_for("ready", __doc__)
    add = parser.add_argument
    add("nodes", nargs="*", metavar="NODE", help="a name, an id or the beginning of one; all drain at once")
    add("--wait", default="0", metavar="DURATION", help="wait so long for a go, such as 10m")
    add_budgets_option(parser)
    add("--json", action="store_true", help="print one line of JSON")
    add_address_option(parser)
    twin_options.add_terms(parser.add_argument_group("the drain that you will start"))
    twin_options.add_times(parser)
    given = parser.parse_intermixed_args(arguments)
    if not given.nodes:
        raise BadInput("no node was named, so none is called ready: name one")
    give_up = time.monotonic() + durations.seconds(given.wait)
    terms = Budgets.load(given.budgets), twin_options.terms(given), twin_options.times(given)
    survey = connection.connect(given.address)
    listed = survey.nodes()
    answer = _await_go(Check(survey, *terms), [choose(listed, name).id for name in given.nodes], give_up)
    lines = [json.dumps(answer.as_json())] if given.json else answer.lines()
    print(*map(redaction.printable, lines), sep="\n")
    return _EXITS[answer.verdict]


def _await_go(check: Check, node_ids: list[str], give_up: float) -> Readiness:
    told: object = None
    while True:
        asked_at = time.monotonic()
        try:
            answer = check.ask(node_ids)
        except NomadError as error:
            if time.monotonic() >= give_up or error.status == 403:
                raise
            gist: object = str(error)
            lines = [f"Still trying: {error}"]
        else:
            hopeless = any(objection.reason == "hidden" for objection in answer.objections)
            if hopeless or time.monotonic() >= give_up or answer.verdict == "go":
                return answer
            gist, lines = [(each.reason, each.job, each.group) for each in answer.objections], answer.lines()
        if gist != told:
            print(*map(redaction.printable, lines), sep="\n", file=sys.stderr)
        told, now = gist, time.monotonic()
        time.sleep(
            max(min(max(_POLL, now - asked_at), give_up - now), 0)
        )  # a large cluster gets a longer rest
