"""Sends requests at a steady rate, however slowly they are answered, and keeps a short record of them."""

import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from drainproof.callers.request import Request, Target
from drainproof.history.records import Requests
from drainproof.support import waiting

NOBODY = "no instance was in service"

_PROBING = 0.05


class _Sent(NamedTuple):
    at: float
    target: Target | None
    pool: Sequence[Target]
    outcome: Future[tuple[str, float]]


class Caller:
    """Requests go in turn to each target that `route` gives.

    Nomad lists a service before its task listens. So a new target joins at its first answer, as it would
    at a load balancer, but after `warm_up` seconds at the latest. Nothing counts until one has joined.
    """

    def __init__(
        self, name: str, route: Callable[[], Sequence[Target]], request: Request, warm_up: float = 0
    ) -> None:
        self._name, self._route, self._request, self._warm_up = name, route, request, warm_up
        self._workers = ThreadPoolExecutor(math.ceil(request.rate * request.timeout) + 64)
        self._warming: dict[Target, Future[bool]] = {}
        self._in_flight: deque[_Sent] = deque()
        self._records: list[Requests] = []
        self._open: dict[Target | None, int] = {}  # the record to which each one's next request may belong
        self._pool: Sequence[Target] | None = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._calling = self._workers.submit(self._call)

    def stop(self) -> None:
        """Returns once every request has its outcome."""
        self._stopping.set()
        self._calling.result()
        self._workers.shutdown()

    def records(self, *, forget: bool = False) -> list[Requests]:
        """Of the requests that have an outcome, and were not sent after one that has none yet."""
        with self._lock:
            self._note_outcomes()
            records = list(self._records)
            if forget:
                self._records, self._open = [], {}
            return records

    def _call(self) -> None:
        turns, due, begun = itertools.count(), time.monotonic(), False
        while not self._stopping.wait(max(due - time.monotonic(), 0)):
            due = max(due + 1 / self._request.rate, time.monotonic())  # no burst after a stall
            pool = self._joined()
            if begun := begun or bool(pool):
                self._send(pool[next(turns) % len(pool)] if pool else None, pool)
        # One that never listens must not go unseen because the traffic ended first.
        silent = [target for target, answered in self._warming.items() if not answered.result()]
        for target in set(silent) & set(self._route()):
            self._send(target, [target])

    def _joined(self) -> list[Target]:
        self._warming = {
            t: self._warming.get(t) or self._workers.submit(self._warm, t) for t in self._route()
        }
        return [target for target, warming in self._warming.items() if warming.done()]

    def _warm(self, target: Target) -> bool:
        def answers() -> bool | None:
            """None once it is no longer listed."""
            return not self._request.send(target) if target in self._route() else None

        return not self._warm_up or bool(
            waiting.until(answers, self._warm_up, every=_PROBING, done=lambda answer: answer is not False)
        )

    def _send(self, target: Target | None, pool: Sequence[Target]) -> None:
        def timed() -> tuple[str, float]:
            return self._request.send(target) if target else NOBODY, time.time() - at

        at = time.time()
        with self._lock:
            self._in_flight.append(_Sent(at, target, pool, self._workers.submit(timed)))
            self._note_outcomes()

    def _note_outcomes(self) -> None:
        while self._in_flight and self._in_flight[0].outcome.done():
            self._note(self._in_flight.popleft())

    def _note(self, sent: _Sent) -> None:
        error, took = sent.outcome.result()
        if sent.pool != self._pool:  # a record must not span a time in which its target got no requests
            self._pool, self._open = sent.pool, {}
        position, took = self._open.get(sent.target), round(took, 3)
        if position is not None and (last := self._records[position]).error == error:
            longer = replace(last, until=sent.at, count=last.count + 1, slowest=max(last.slowest, took))
            self._records[position] = longer
            return
        _, address, service_id, allocation_id = sent.target or Target("", "")
        self._open[sent.target] = len(self._records)
        self._records.append(
            Requests(
                at=sent.at,
                until=sent.at,
                count=1,
                slowest=took,
                caller=self._name,
                address=address,
                service_id=service_id,
                allocation_id=allocation_id,
                error=error,
            )
        )
