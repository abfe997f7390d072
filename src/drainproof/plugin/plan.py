"""What was collected: a result for each scenario, which stands until the scenario has run."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from drainproof.errors import DrainproofError
from drainproof.judging.findings import Judgement
from drainproof.judging.results import Result
from drainproof.plugin import options, selection
from drainproof.plugin.harness import Harness
from drainproof.plugin.rerun import Commands
from drainproof.support import files, redaction

Plan = list[tuple[str, Result]]  # each with pytest's id

_NOT_RUN = Judgement(outcome="inconclusive", reason="it was collected, but the run ended before its verdict")
_COMMANDS = pytest.StashKey[Commands]()


def result_for(item: pytest.Item) -> Result:
    config, build = item.config, Harness.of(item.config).build_of(item)
    if _COMMANDS not in config.stash:
        config.stash[_COMMANDS] = Commands(config)
    return Result(
        scenario=selection.scenario_id(item),
        build=build,
        setup=setup(config),
        twist=str(selection.twist_of(item) or ""),
        attempt=selection.variant_of(item).attempt,
        core=item.get_closest_marker("core") is not None and not selection.twist_of(item),
        ran=False,
        judgement=_NOT_RUN,
        started_at=time.time(),
        command=redaction.scrub(config.stash[_COMMANDS].of(item)),
    )


def make(config: pytest.Config, scenarios: list[pytest.Item]) -> Plan:
    try:
        _ = Harness.of(config).builds
    except DrainproofError:
        return []  # the first scenario will say what is wrong
    return [(item.nodeid, result_for(item)) for item in scenarios]


def send(path: Path, plan: Plan) -> None:
    """From an xdist worker. xdist tells the controller only the ids, so this goes through a file."""
    with suppress(DrainproofError):  # on a full disk, each scenario will say so
        files.write(path, [files.as_json(plan)])


def receive(path: Path) -> Plan:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Plan)
    finally:
        path.unlink()


def setup(config: pytest.Config) -> str:
    backend = (
        "attached" if getattr(config.option, "drainproof_attach", None) else options.get(config, "backend")
    )
    profile = Path(options.get(config, "cluster") or "default").stem.lower()
    driver = options.get(config, "driver")
    # An attached cluster's usual driver is the first that its nodes have.
    tasks = f"{driver} tasks" if driver and (driver != "raw_exec" or backend == "attached") else None
    return ", ".join(word for word in (backend, profile, tasks) if word not in (None, "local", "default"))
