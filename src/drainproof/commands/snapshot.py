"""Copies what decides a drain from a live cluster into a file, for `rehearse --from`. It only reads."""

from pathlib import Path

from drainproof.commands import Exit, add_address_option, parser_for
from drainproof.live import connection
from drainproof.rehearse import copying
from drainproof.support import redaction


def main(arguments: list[str]) -> int:
    parser = parser_for("snapshot", __doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    add_address_option(parser)
    given = parser.parse_args(arguments)
    snapshot = copying.take(connection.connect(given.address, copying.POLICY))
    snapshot.save(given.file)
    held = f"{len(snapshot.nodes)} node(s) and {len(snapshot.jobs)} job(s)"
    print(redaction.printable(f"Saved {held} of Nomad {snapshot.nomad_version} in {given.file}"))
    for omission in snapshot.omissions:
        print(redaction.printable(f"Not modelled: {omission}"))
    partial = any(omission.decisive and not omission.job for omission in snapshot.omissions)
    return Exit.INCONCLUSIVE if partial else Exit.GOOD
