"""The options that `drainproof run` and `pytest` both take."""

import argparse
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from drainproof.errors import BadInput
from drainproof.support import durations, places

# Keys of what the controller hands to each xdist worker.
ARTIFACTS = "drainproof_artifacts"
BUILDS = "drainproof_builds"

CHANGED = "drainproof-changed"  # the name of the plugin that --changed adds

BUDGET = 60.0  # of --changed, in seconds

_PREFIX = "drainproof_"
_artifacts = pytest.StashKey[Path]()


def add(add_option: Callable[..., object]) -> None:
    """`add_option` is that of pytest's parser, or of argparse's."""

    def option(name: str, help: str, **settings: Any) -> None:
        add_option(name, dest=_PREFIX + name[2:].replace("-", "_"), default=None, help=help, **settings)

    option(
        "--nomad",
        "the build under test: a path, a version from conda-forge, or hashicorp:VERSION. Repeat it for a "
        "matrix. Default: nomad on PATH, else a pinned release",
        metavar="VERSION|PATH",
        action="append",
    )
    option(
        "--consul",
        "the Consul of scenarios that need one, named as for --nomad. "
        "Default: consul on PATH, else a pinned release",
        metavar="VERSION|PATH",
    )
    option("--csi-plugin", "run the CSI scenarios on the plugin that this file describes", metavar="FILE")
    option("--backend", "where agents run. Default: local", metavar="local|docker", type=str.lower)
    option(
        "--driver",
        "run every task under this driver, and skip a scenario whose tasks cannot. Default: raw_exec",
        metavar="raw_exec|exec|docker",
        type=str.lower,
    )
    option(
        "--docker-base",
        "the image of agents or tasks in Docker. Default: $DRAINPROOF_DOCKER_BASE, else a slim Debian",
        metavar="IMAGE",
    )
    option(
        "--attach", "use this running cluster, with the NOMAD_* variables that its CLI reads", metavar="URL"
    )
    option(
        "--drain-nodes",
        "with --attach, the only nodes to use, by id, name, class, pool, meta.X or attr.X. "
        "Commas mean any of; repeats mean all of",
        metavar="KEY=VALUE[,VALUE]",
        action="append",
    )
    option("--evict-others", "with --attach, drain nodes that run other people's work", action="store_true")
    option("--cluster", "a profile: default, dev, ha, secure, consul, or a YAML file", metavar="NAME|FILE")
    option(
        "--artifacts",
        "where results, histories and logs go. Default: drainproof-artifacts/TIME",
        metavar="DIR",
    )
    option(
        "--known-issues",
        "what a known issue counts as; strict also fails one that no longer reproduces. Default: xfail",
        choices=["xfail", "fail", "strict"],
        type=str.lower,
    )
    option(
        "--bad-issue",
        "a known issue that fails a scenario, whatever the build's version; may be repeated",
        metavar="ID",
        action="append",
    )
    option("--known-issues-file", "more known issues; may be repeated", metavar="FILE", action="append")
    option("--rules", "a Python file with more rules; may be repeated", metavar="FILE", action="append")
    option(
        "--twist",
        "run each scenario under this disturbance, under a `random` one, under `all` in turn, "
        "or under `none`; may be repeated",
        metavar="NAME[@MOMENT]",
        action="append",
    )
    option(
        "--seed", "decides the twists and moments that --twist leaves open. Default: 0", metavar="N", type=int
    )
    option(
        "--twists-file", "a Python file with more twists; may be repeated", metavar="FILE", action="append"
    )
    option("--time-scale", "stretch time-outs by this factor, for a slow machine", metavar="X", type=_factor)
    option("--repeat", "run each scenario N times", metavar="N", type=_count)
    option("--shard", "run only the Ith of N parts of about equal cost", metavar="I/N", type=_shard)
    option("--upgrade-from", "the build on which the upgrade scenarios start", metavar="VERSION|PATH")
    option("--keep", "leave the clusters up, as NOMAD_TEST_SKIPCLEANUP=1 does", action="store_true")
    option(
        "--changed",
        "run the scenarios that reach this patch: a checkout of Nomad, a diff, or - for standard input",
        metavar="PATH",
    )
    option(
        "--changed-base",
        "the branch or commit that the checkout has left. Default: the nearest main, master or release/*",
        metavar="REF",
    )
    option(
        "--budget", f"how long --changed may take. Default: {BUDGET:g}s", metavar="DURATION", type=_duration
    )
    option(
        "--map",
        "which scenarios reach which code. Default: what `drainproof map` wrote, else the bundled one",
        metavar="FILE",
    )
    option(
        "--scenario",
        "run only this scenario, as results name it, and with @BUILD only on that --nomad; may be repeated",
        metavar="ID[@BUILD]",
        action="append",
    )


def get(config: pytest.Config, name: str) -> Any:
    """None unless the option was given."""
    return getattr(config.option, _PREFIX + name)


def any_given(config: pytest.Config) -> bool:
    return any(value is not None for name, value in vars(config.option).items() if name.startswith(_PREFIX))


def specs(config: pytest.Config) -> list[str]:
    from drainproof.nomad.builds.build import default_spec

    return list(dict.fromkeys(get(config, "nomad") or [default_spec()]))


def announce(config: pytest.Config) -> None:
    """For a run that will surely have scenarios: fetch Nomad first, and show it in the header."""
    setattr(config.option, _PREFIX + "nomad", specs(config))


def keep(config: pytest.Config) -> bool:
    asked = os.environ.get("NOMAD_TEST_SKIPCLEANUP", "").strip().lower() in ("1", "true", "yes")
    return asked or bool(get(config, "keep"))


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def artifacts(config: pytest.Config) -> Path:
    if _artifacts not in config.stash:
        chosen = getattr(config, "workerinput", {}).get(ARTIFACTS) or get(config, "artifacts")
        folder = Path(chosen).expanduser() if chosen else places.fresh_artifacts()
        config.stash[_artifacts] = config.invocation_params.dir / folder
    return config.stash[_artifacts]


def _factor(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")


def _duration(text: str) -> float:
    with suppress(BadInput):
        if seconds := durations.seconds(text):
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a duration above zero, such as 90 or 5m")


def _shard(text: str) -> tuple[int, int]:
    part, _, parts = text.partition("/")
    if not (part.isdecimal() and parts.isdecimal() and 1 <= int(part) <= int(parts)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shard such as 2/4, counted from 1")
    return int(part), int(parts)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)
