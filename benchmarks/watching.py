"""Runs `watch` beside random schedules whose tasks write no notes. It must find no more than their own judge.

python benchmarks/watching.py [SCHEDULES [SEED]]
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from drainproof.backends.settings import Settings
from drainproof.explore.generate import generate
from drainproof.explore.player import Player, Trace
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge
from drainproof.judging.results import Run
from drainproof.nomad.builds import build
from drainproof.nomad.command_line import jobspec
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs


def watched(schedule, folder):
    """What `watch` made of it, and what the cluster's own recorder did."""
    trial = Trial("explore", Settings(), build.resolve(build.PINNED), Needs(clients=schedule.clients), folder)
    with closing(trial):
        cluster = trial.start()
        command = [sys.executable, "-m", "drainproof", "watch", "--artifacts", folder / "watched"]
        variables = os.environ | trial._backend.endpoint().variables()
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as watch:
            watch.stdout.readline()
            try:
                Player(cluster, schedule, threading.Event()).play(Trace())
            finally:
                watch.send_signal(signal.SIGINT)
                watch.communicate()
        own = Judge.load()(Timeline(trial.finish(None)))
    return [result.judgement for result in Run.load(folder / "watched").results], own


def main(count=20, seed=1):
    jobspec._NOTE = ":"
    root, outcomes, new = Path(tempfile.mkdtemp(prefix="watching-")), Counter(), 0
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda n: watched(generate(seed, n), root / str(n)), range(count))
        for number, (judgements, own) in enumerate(runs):
            for judgement in judgements:
                outcomes[judgement.outcome] += 1
                unknown = [finding.message for finding in judgement.findings if not finding.known_issue]
                new += len(unknown)
                print(number, judgement.outcome, f"(recorded: {own.outcome})", *unknown, judgement.reason)
    print(f"{dict(outcomes)}; {new} findings that are no known issue. The histories are in {root}")
    return bool(new)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
