import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from drainproof import cli, eventually
from drainproof.backends.settings import Settings
from drainproof.nomad.builds import build
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a real cluster, and points Nomad's variables at it, as an operator's shell would."""
    with ExitStack() as stack:

        def start(version=build.PINNED, **needs):
            trial = Trial("live", Settings(), build.resolve(version), Needs(**needs), tmp_path / "cluster")
            stack.callback(trial.close)
            cluster = trial.start()
            for name, value in trial._backend.endpoint().variables().items():
                monkeypatch.setenv(name, value)
            return cluster

        yield start


@pytest.fixture
def ask(capsys):
    """One `why`: its exit code, and its holders."""

    def ask(node, *options):
        status = cli.main(["why", node.name, "--json", *options])
        printed = capsys.readouterr()
        print(printed.out, printed.err, file=sys.__stderr__)
        return status, json.loads(printed.out)["holders"] if printed.out else []

    return ask


@pytest.fixture
def why(capsys):
    """Asks until a holder has that reason, and gives it. Each answer on the way must be "not safe"."""

    def ask(node, reason, status=1):
        def holder():
            assert cli.main(["why", node.name, "--json"]) in (1, status)
            answer = json.loads(capsys.readouterr().out)
            assert answer["safe_to_power_off"] is False
            seen[:] = answer["holders"]
            return next((holder for holder in seen if holder["reason"] == reason), None)

        seen = []
        try:
            return eventually(holder, timeout=40)
        finally:
            print(seen, file=sys.stderr)

    return ask


class Watch:
    def __init__(self, folder, arguments, env):
        self.artifacts, self._log = folder / "watched", folder / "watch.log"
        command = [
            sys.executable,
            "-P",
            "-m",
            "drainproof",
            "watch",
            "--artifacts",
            self.artifacts,
            *arguments,
        ]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text):
        eventually(lambda: self.process.poll() is not None or text in self.output, timeout=60)
        assert text in self.output

    def finish(self, interrupt=False):
        """Gives its exit code."""
        if interrupt:
            self.process.send_signal(signal.SIGINT)
        status = self.process.wait(90)
        print(self.output)
        assert "Traceback" not in self.output
        return status


@pytest.fixture
def watch(tmp_path):
    """`drainproof watch` in the background, once it has begun to record."""
    started = []

    def watch(*arguments, **env):
        started.append(Watch(tmp_path, arguments, env))
        started[-1].wait_for("Watching")
        return started[-1]

    yield watch
    for each in started:
        each.process.kill()
        each.process.wait()
