"""A scenario that is run line by line as it is written. So the file that we save is what found the bug."""

import json
import signal
import time
from contextlib import ExitStack
from typing import Any

from drainproof import csi
from drainproof.scenario.cluster import Cluster

_NOTABLE = 0.05  # a shorter pause is left out


class Code(str):
    """An expression of ours. Any other value, and so all of a schedule's text, is written as a literal."""


def call(function: str, *arguments: object, **named: object) -> Code:
    """The source of a call. Named arguments that are None or False are left to their defaults."""
    given = (f"{key}={literal(v)}" for key, v in named.items() if v is not None and v is not False)
    return Code(f"{function}({', '.join([*map(literal, arguments), *given])})")


def literal(value: object) -> str:
    match value:
        case Code():
            return value
        case str():
            return repr(value) if '"' in value else json.dumps(value)
        case dict():
            return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
        case float() if value.is_integer():
            return str(int(value))
    return repr(value)


class Script:
    def __init__(self, cluster: Cluster) -> None:
        self.lines: list[str] = []
        self._names: dict[str, Any] = {
            "cluster": cluster,
            "csi": csi,
            "signal": signal,
            "ExitStack": ExitStack,
        }
        self._idle_since = time.time()

    def value(self, expression: str) -> Any:
        return eval(expression, self._names)

    def do(self, line: str) -> None:
        """Runs a line, and keeps it unless it raises."""
        idle = time.time() - self._idle_since
        exec(line, self._names)
        self._keep(*_sleep(idle), line)

    def saw(self, condition: str) -> None:
        """Keeps a wait for what has just come true."""
        self._keep(f"eventually(lambda: {condition})")

    def end(self) -> None:
        self._keep(*(f"{line}  # the rules judge" for line in _sleep(time.time() - self._idle_since)))

    def _keep(self, *lines: str) -> None:
        self.lines += lines
        self._idle_since = time.time()


def _sleep(seconds: float) -> list[str]:
    return [f"time.sleep({seconds:.1f})"] if seconds > _NOTABLE else []
