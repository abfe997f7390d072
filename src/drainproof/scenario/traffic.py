"""HTTP requests to a job during a scenario. They go into its history."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from drainproof.callers.caller import Caller
from drainproof.callers.request import Request, Target
from drainproof.errors import BadInput
from drainproof.history.calls import Calls
from drainproof.history.records import JobKey, Service
from drainproof.scenario.context import Context
from drainproof.scenario.waits import wait_for

Route = Callable[[], Sequence[Target]]

_FIRST_ANSWER = 30.0


class Traffic:
    """What the requests of one `job.traffic()` block have come to so far."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def __repr__(self) -> str:
        return f"<traffic: {self.successes} answered, {self._calls.failed} failed>"

    @property
    def _calls(self) -> Calls:
        return Calls(self._caller.records())

    @property
    def successes(self) -> int:
        return self._calls.answered

    @property
    def failures(self) -> list[str]:
        """For each request that failed, where it went and what went wrong."""
        return [
            record.complaint for record in self._calls.records if record.error for _ in range(record.count)
        ]

    @property
    def served_by(self) -> set[str]:
        """The ids of the allocations that have answered. Empty for a fixed URL."""
        return {r.allocation_id for r in self._calls.records if r.allocation_id and not r.error}

    @property
    def outage(self) -> float:
        """The longest time in which requests were sent and none of them was answered, in seconds."""
        return self._calls.outage

    @property
    def slowest(self) -> float:
        """The longest that an answer took, in seconds."""
        return self._calls.slowest


def through_discovery(context: Context, job: JobKey, name: str | None, path: str, lag: float) -> Route:
    """The job's services as discovery offered them `lag` seconds ago: the worst that a cache does."""
    if not (isinstance(path, str) and path.startswith("/")):
        raise BadInput(f"a path begins with a slash, as in '/health', not {path!r}")
    context.backend.reach_tasks()
    names = name, f"{name}-{job[1].rpartition('-')[2]}"  # the second is its disguise on an attached cluster

    def route() -> list[Target]:
        then = time.time() - lag
        known = {s.id: s for s in context.recorder.all(Service) if s.at <= then}
        ours = (s for s in known.values() if (s.namespace, s.job_id) == job and (not name or s.name in names))
        return [Target.of(service, path) for service in ours if service.offered and not service.portless]

    return route


@contextmanager
def send(
    context: Context, name: str, route: Route, request: Request, warm_up: float, lag: float
) -> Iterator[Traffic]:
    context.callers[name] += 1
    label = name + (f" ({context.callers[name]})" if context.callers[name] > 1 else "")
    caller = Caller(label, route, request, warm_up * context.header.time_scale)
    traffic = Traffic(caller)
    context.sources.append(caller.records)

    def seen() -> str:
        return "".join(traffic.failures[-1:]) or f"no answer from the {len(route())} address(es) that it has"

    try:
        wanted = f"{name} to answer with {request.status}"
        wait_for(wanted, lambda: traffic.successes or None, _FIRST_ANSWER + lag, seen=seen)
        yield traffic
    finally:
        caller.stop()
