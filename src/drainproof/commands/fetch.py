"""Downloads releases into the cache, for a machine that will be offline, and prints their paths."""

import sys

from drainproof.commands import Exit, parser_for
from drainproof.errors import BadInput, DrainproofError
from drainproof.nomad.builds import build
from drainproof.support import redaction


def main(arguments: list[str]) -> int:
    parser = parser_for("fetch", __doc__)
    parser.add_argument(
        "versions",
        nargs="*",
        metavar="VERSION",
        help=f"a release of Nomad, such as 1.9.7 or hashicorp:1.9.7 (default: {build.PINNED})",
    )
    parser.add_argument(
        "--consul",
        action="append",
        default=[],
        metavar="VERSION",
        help=f"a release of Consul; may be repeated (default: {build.PINNED_CONSUL}, if it can be had)",
    )
    given = parser.parse_intermixed_args(arguments)
    wanted: list[tuple[str, build.Product]] = [(spec, "Nomad") for spec in given.versions or [build.PINNED]]
    wanted += [(spec, "Consul") for spec in given.consul]
    for spec, product in wanted:
        if not build.is_release(spec):
            raise BadInput(f"{spec!r} is not a release of {product}: write one like 1.9.7 or hashicorp:1.9.7")

    failures = []
    for spec, product in dict.fromkeys(wanted):
        try:
            print(_fetched(spec, product), flush=True)
        except DrainproofError as error:  # the others are still worth having
            _say(f"drainproof: {error}")
            failures.append(Exit.USAGE if isinstance(error, BadInput) else Exit.INCONCLUSIVE)
    if not (given.consul or failures):
        try:
            _say(f"Consul, for the scenarios that need it: {_fetched(build.PINNED_CONSUL, 'Consul')}")
        except DrainproofError as error:
            _say(f"Without a Consul, the scenarios that need one will be skipped: {error}")
    return min(failures, default=Exit.GOOD)


def _fetched(spec: str, product: build.Product) -> str:
    return build.resolve(spec, product).path


def _say(text: str) -> None:
    print(redaction.scrub(text), file=sys.stderr)
