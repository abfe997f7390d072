"""The URLs that `watch` calls while it records."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from drainproof.callers.caller import Caller
from drainproof.callers.request import Request, Target
from drainproof.history.file import History


class Probes:
    def __init__(self, urls: Iterable[str], request: Request) -> None:
        self._request = request
        self._targets: dict[str, Target] = {}
        for number, target in enumerate(dict.fromkeys(map(Target.at, urls)), 1):
            # Two may differ only in what is never shown.
            self._targets[target.address + (f" ({number})" if target.address in self._targets else "")] = (
                target
            )

    def complaints(self) -> list[str]:
        """A mistyped URL is better known before the drain than after it."""
        errors = {name: self._request.send(target) for name, target in self._targets.items()}
        return [f"{name} fails already: {error}." for name, error in errors.items() if error]

    @contextmanager
    def calling(self, last: threading.Event) -> Iterator[Callable[[History], History]]:
        """Gives a function that adds the requests so far to a history. Once `last` is set, it ends them."""
        callers = [Caller(name, partial(list, [t]), self._request) for name, t in self._targets.items()]

        def stop() -> None:
            for caller in callers:
                caller.stop()

        def with_requests(history: History) -> History:
            if last.is_set():
                stop()
            requests = [record for caller in callers for record in caller.records(forget=True)]
            return replace(
                history,
                records=sorted([*history.records, *requests], key=lambda record: record.at),
            )

        try:
            yield with_requests
        finally:
            stop()
