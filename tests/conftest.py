"""What all of the harness's own tests share."""

import os
import signal
import subprocess
import sys

import pytest

from drainproof.errors import Inconclusive
from drainproof.nomad.builds import build

# A script's background job ignores Ctrl-C, and so would the runs that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Likewise a hang-up under nohup. A child inherits an ignored signal, but not a handler.
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(autouse=True)
def state_dir(tmp_path_factory, monkeypatch):
    """A private folder for ledgers, so that a test's `drainproof clean` touches only its own clusters."""
    folder = tmp_path_factory.mktemp("ledgers")
    monkeypatch.setenv("DRAINPROOF_STATE_DIR", str(folder))
    for name in [name for name in os.environ if name.startswith(("NOMAD_", "PYTEST_XDIST_"))]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture(scope="session")
def nomad():
    """The pinned release, from the user's cache. It is fetched if it is not there."""
    return build.resolve(build.PINNED)


@pytest.fixture
def engine():
    """The Docker engine that DOCKER_HOST names."""
    from drainproof.backends.docker import docker_engine

    try:
        if not os.environ.get("DOCKER_HOST"):
            raise Inconclusive("no Docker engine: set DOCKER_HOST, or run under .ci/with-docker")
        engine = docker_engine.connect()
    except Inconclusive as absence:
        (pytest.fail if os.environ.get("DRAINPROOF_REQUIRE_DOCKER") else pytest.skip)(str(absence))
    yield engine
    engine.client.close()


@pytest.fixture
def drainproof(tmp_path):
    """Runs the command in `tmp_path`: `drainproof("check", path, env={...})`.

    Returns a CompletedProcess whose `output` is both streams. A crash fails the test.
    """

    def run(*arguments, env=None, cwd=tmp_path, timeout=180):
        done = subprocess.run(
            [sys.executable, "-P", "-m", "drainproof", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, "COLUMNS": "200", **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        done.output = done.stdout + done.stderr
        assert "Traceback (most recent call last)" not in done.stderr, done.output
        assert "INTERNALERROR" not in done.output, done.output
        return done

    return run
