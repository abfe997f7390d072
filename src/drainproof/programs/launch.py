"""How the harness tells the proxy to start someone else's plugin."""

import re
from collections.abc import Mapping

from msgspec import Struct

FILE = "launch.json"
REFERENCE = re.compile(r"\$\{([\w.-]+)\}")


class Program(Struct, frozen=True):
    command: tuple[str, ...]
    env: dict[str, str]


class Launch(Struct, frozen=True, kw_only=True):
    programs: dict[str, Program]  # by role
    variables: dict[str, str]
    attributes: tuple[str, ...] = ()  # of the node; Nomad gives their values as the proxy's last arguments
    secrets: tuple[str, ...] = ()


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fills in each `${NAME}` that is known. The rest may be meant for a shell."""
    return REFERENCE.sub(lambda reference: variables.get(reference[1], reference[0]), text)
