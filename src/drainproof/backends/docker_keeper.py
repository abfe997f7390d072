"""The process that removes a Docker cluster however the harness ends, so that Ryuk is not needed.

It waits for its standard input to close, as it does even if the harness is killed with SIGKILL.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from drainproof.backends.ledger import Ledger
from drainproof.errors import DrainproofError, Inconclusive


def undo(ledger: Ledger) -> str:
    from drainproof.backends import docker_engine

    header, _ = ledger.read()
    folder, engine = ledger.cluster_folder(), docker_engine.connect()
    with docker_engine.explained("say which engine it is"):
        if engine.client.info()["ID"] != header["engine"]:
            raise Inconclusive(
                f"the Docker cluster {folder.name} is on another engine: set DOCKER_HOST as it was "
                f"for that run, or delete {ledger.path} if that engine is gone"
            )
    docker_engine.remove(engine, folder.name)
    shutil.rmtree(folder, ignore_errors=True)
    return f"the Docker cluster {folder.name}"


def main(folder: str, ledgers: str, engine: str) -> None:
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)  # whatever ends the harness must not end us first
    ledger = Ledger.create("docker", Path(ledgers), path=folder, engine=engine)
    Path(folder).mkdir(mode=0o700)
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), b"ready\n")
    if sys.stdin.read() != "keep":
        undo(ledger)
        ledger.settle()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (DrainproofError, OSError) as error:
        sys.exit(str(error))
