"""Copies what decides a drain from a live cluster into a file, for `rehearse --from`. It only reads."""

import sys

from drainproof.commands import Exit, add_address_option, parser_for
from drainproof.live import connection
from drainproof.rehearse import copying
from drainproof.rehearse.snapshot import Snapshot
from drainproof.support import places, redaction, userfiles


def main(arguments: list[str]) -> int:
    parser = parser_for("snapshot", __doc__)
    parser.add_argument(
        "file", type=places.expand, metavar="FILE", help="where it goes; - is standard output"
    )
    add_address_option(parser)
    given = parser.parse_args(arguments)
    Snapshot.check_place(given.file)
    snapshot = copying.take(connection.connect(given.address, copying.POLICY))
    snapshot.save(given.file)
    where, stream = ("standard output", sys.stderr) if given.file == userfiles.DASH else (given.file, None)
    held = f"{len(snapshot.nodes)} node(s) and {len(snapshot.jobs)} job(s)"
    print(redaction.printable(f"Saved {held} of Nomad {snapshot.nomad_version} in {where}"), file=stream)
    for omission in snapshot.omissions:
        print(redaction.printable(f"Not modelled: {omission}"), file=stream)
    partial = any(omission.decisive and not omission.job for omission in snapshot.omissions)
    return Exit.INCONCLUSIVE if partial else Exit.GOOD
