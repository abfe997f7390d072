"""A finding as a scenario for e2e/: the very calls that the explorer made."""

import ast
import math
import re
import textwrap

from drainproof.explore.runner import Attempt
from drainproof.explore.script import literal
from drainproof.judging.findings import Finding

_WIDTH = 110
_INDENT = "    "


def write(attempt: Attempt, finding: Finding) -> str:
    version = attempt.timeline.header.nomad_version
    needs, body = attempt.schedule.needs(version), attempt.trace.lines
    terms = {
        "clients": needs.clients,
        "profile": needs.profile,
        "needs": [need.value for need in needs.needs],
        "server_config": needs.server_config,
        "client_config": needs.client_config,
        "since": next(iter(needs.since), None),
        "exercises": finding.name,
        "seconds": math.ceil(attempt.seconds),
    }
    marker = f"@pytest.mark.nomad({', '.join(f'{k}={literal(v)}' for k, v in terms.items() if v)})"
    about = f"Nomad {version} broke {finding.signature}: {finding.promise}.".replace("\\", "/").replace(
        '"', "'"
    )
    lines = [
        textwrap.fill(f'"""{about}"""', _WIDTH),
        *_imports(_names_read(body)),
        "",
        "",
        *_wrapped(marker, ""),
        f"def test_{re.sub(r'[^a-z0-9]+', '_', finding.name.lower())}(cluster):",
        *(part for line in body for part in _wrapped(line, _INDENT)),
    ]
    return "\n".join(lines) + "\n"


def _names_read(lines: list[str]) -> set[str]:
    names = (node for node in ast.walk(ast.parse("\n".join(lines))) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def _imports(read: set[str]) -> list[str]:
    standard = [f"import {name}" for name in ("signal", "time") if name in read]
    standard += ["from contextlib import ExitStack"] if "ExitStack" in read else []
    ours = ", ".join(name for name in ("csi", "eventually") if name in read)
    blocks = standard, ["import pytest"], [f"from drainproof import {ours}"] if ours else []
    return [line for block in blocks if block for line in ("", *block)]


def _wrapped(line: str, indent: str) -> list[str]:
    """If it is too long, with a line for each item in its last brackets."""
    if len(indent + line) <= _WIDTH:
        return [indent + line]
    statement = re.sub(r'^(@|\w+ ?= ?|"\w+": )', "", line).removesuffix(",")
    node = ast.parse(statement, mode="eval").body
    match node:
        case ast.Call() if node.args or node.keywords:
            starts = [item.col_offset for item in node.args] + [item.col_offset for item in node.keywords]
        case ast.Dict() if node.keys:
            starts = [key.col_offset for key in node.keys if key]
        case _:
            return [f"{indent}{line}  # noqa: E501"]
    head, _, tail = line.partition(statement)
    items = (statement[start:end].rstrip(", ") for start, end in zip(starts, [*starts[1:], -1], strict=True))
    inner = (part for item in items for part in _wrapped(f"{item},", indent + _INDENT))
    return [indent + head + statement[: starts[0]], *inner, indent + statement[-1] + tail]
