"""Calls the scenario API, and writes each call down. So the scenario that we save is what found the bug."""

import inspect
import json
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import ParamSpec, TypeVar

from drainproof import csi
from drainproof.scenario.cluster import Cluster

_NOTABLE = 0.05  # a shorter pause is left out

P = ParamSpec("P")
T = TypeVar("T")


class Script:
    """It knows each handle by the call that returned it, and gives it a variable once it is used."""

    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._calls: list[tuple[str, object]] = []  # each line with its result, which must keep its id
        self._words = {
            id(cluster): "cluster",
            id(csi.run_plugin): "csi.run_plugin",
            id(ExitStack): "ExitStack",
        }
        self._picked: list[object] = []  # as must these
        self._numbers: Counter[str] = Counter()
        self._idle_since = time.time()

    def do(self, function: Callable[P, T], /, *arguments: P.args, **named: P.kwargs) -> T:
        """Calls a method of a handle, as in `do(node.drain, force=True)`. A call that raises is not kept."""
        idle = time.time() - self._idle_since
        result = function(*arguments, **named)
        defaults = {name: given.default for name, given in inspect.signature(function).parameters.items()}
        words = [self.source(argument) for argument in arguments]
        words += [f"{k}={self.source(v)}" for k, v in named.items() if k not in defaults or v != defaults[k]]
        self._sleep(idle)
        self._keep(f"{self.source(function)}({', '.join(words)})", result)
        return result

    def pick(self, function: Callable[[], list[T]], choose: Callable[[list[T]], T | None]) -> T | None:
        """One of the things that a method lists. The scenario takes the one in the same place."""
        listed = function()
        if (chosen := choose(listed)) is not None:
            self._picked.append(chosen)
            self._words[id(chosen)] = f"{self.source(function)}()[{listed.index(chosen)}]"
        return chosen

    def saw(self, condition: str) -> None:
        """Keeps a wait for what has just come true."""
        self._keep(f"eventually(lambda: {condition})")

    def end(self) -> None:
        self._sleep(time.time() - self._idle_since, "  # the rules judge")

    def source(self, value: object) -> str:
        """How the scenario writes it."""
        if inspect.ismethod(value):
            return f"{self.source(value.__self__)}.{value.__name__}"
        if id(value) in self._words:
            return self._words[id(value)]
        for number, node in enumerate(self._nodes, 1):
            if value is node:
                return self._words.setdefault(id(node), f"node_{number}")
            if value is node.agent or value is node.consul:
                return f"{self.source(node)}.{'agent' if value is node.agent else 'consul'}"
        if isinstance(value, str | int | float | dict | list | tuple | None):
            return literal(value)
        if not any(value is result for _, result in self._calls):
            raise TypeError(f"no call of this script has returned {value!r}")
        kind = "block" if isinstance(value, AbstractContextManager) else type(value).__name__.lower()
        self._numbers[kind] += 1
        return self._words.setdefault(id(value), f"{kind}_{self._numbers[kind]}")

    @property
    def lines(self) -> list[str]:
        nodes = [self._words.get(id(node), "_") for node in self._nodes]
        lines = [f"{', '.join(nodes) if nodes[1:] else f'({nodes[0]},)'} = cluster.nodes"]
        for line, result in self._calls:
            lines.append(f"{self._words[id(result)]} = {line}" if id(result) in self._words else line)
        return lines

    def _sleep(self, seconds: float, remark: str = "") -> None:
        if seconds > _NOTABLE:
            self._keep(f"time.sleep({seconds:.1f}){remark}")

    def _keep(self, line: str, result: object = None) -> None:
        self._calls.append((line, result))
        self._idle_since = time.time()

    def __len__(self) -> int:
        return len(self._calls)


def literal(value: object) -> str:
    """All of a schedule's text goes through here, and so stays text."""
    match value:
        case signal.Signals():
            return f"signal.{value.name}"
        case str():
            return repr(value) if '"' in value else json.dumps(value)
        case dict():
            return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
        case float() if value.is_integer():
            return str(int(value))
    return repr(value)
