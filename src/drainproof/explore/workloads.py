"""The variables with which a `run` step fills a bundled job."""

from typing import Any

from drainproof.explore.step import Helper, Step
from drainproof.support import durations

KILL_TIMEOUT = 3
GROUPS = ("app", *(f"app{number}" for number in range(2, 11)))

_HELPERS: dict[Helper, dict[str, Any]] = {
    "prestart": {"hook": "prestart", "seconds": 0.5},
    "poststart": {"hook": "poststart", "seconds": 1},
    "sidecar": {"hook": "prestart", "sidecar": True, "stop_seconds": 0.5},
    "poststop": {"hook": "poststop", "seconds": 2},
    "follower": {"stop_seconds": 0.5},
}
_FILES = 'cd "$NOMAD_ALLOC_DIR/data" && mkdir -p "$NOMAD_ALLOC_ID" && echo kept >"$NOMAD_ALLOC_ID/file"'
_DISKS = {"files": _FILES, "links": f'{_FILES} && ln -s "$PWD/$NOMAD_ALLOC_ID/file" "$NOMAD_ALLOC_ID/link"'}


def of_writer(step: Step) -> dict[str, Any]:
    """For jobs/csi_writer.nomad.hcl, and for each task of jobs/custom.nomad.hcl."""
    return _given(
        stop_seconds=step.stop_seconds,
        shutdown_delay=_duration(step.shutdown_delay),
        kill_timeout=_duration(KILL_TIMEOUT),
    )


def of_custom(step: Step, endless_on: str | None) -> dict[str, Any]:
    """For jobs/custom.nomad.hcl. `endless_on` is the name of that node."""
    seconds: object = step.seconds
    if seconds and endless_on:
        seconds = f'$([ "${{node.unique.name}}" = {endless_on} ] && echo 3600 || echo {seconds})'
    task = of_writer(step) | _given(
        seconds=seconds,
        exit_code=int(step.fails),
        services=int(step.service == "task"),
        prepare=step.disk and _DISKS[step.disk],
        leader=step.helper == "follower",
    )
    helper = {"helper": _HELPERS[step.helper] | {"kill_timeout": task["kill_timeout"]}} if step.helper else {}
    kind = {} if step.type == "service" else {"type": step.type}
    return kind | {"groups": groups_of(step), "tasks": {"app": task} | helper}


def groups_of(step: Step, *, canary: bool = False) -> dict[str, Any]:
    group = {"count": step.count} if step.type in ("service", "batch") else {}
    settings = group | _given(
        max_parallel=step.max_parallel > 1 and step.max_parallel,
        min_healthy_time=_duration(step.min_healthy_time),
        shutdown_delay=_duration(step.group_delay),
        services=int(step.service == "group"),
        migrate_disk=bool(step.disk),
        sticky=step.sticky,
        distinct_hosts=step.distinct_hosts,
        canary=int(canary and step.type == "service"),
    )
    return dict.fromkeys(GROUPS[: step.groups], settings)


def _duration(seconds: float) -> str:
    return durations.for_nomad(seconds) if seconds else ""


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
