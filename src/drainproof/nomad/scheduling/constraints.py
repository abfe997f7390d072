"""Says whether a value meets a constraint, and makes up one that does. The scheduler has the last word."""

import operator
import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from rstr.xeger import Xeger

from drainproof.nomad.api.shapes import Constraint, Group, Job, Node

SPREADING = ("distinct_hosts", "distinct_property")
UNSET = ""

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq, "==": operator.eq, "is": operator.eq, "!=": operator.ne, "not": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_BOUND = re.compile(r"(~>|[<>!=]*)\s*v?(\d+(?:\.\d+)*)")


def of(job: Job, group: Group) -> list[Constraint]:
    return [*job.Constraints, *group.Constraints, *(c for task in group.Tasks for c in task.Constraints)]


def value_of(target: str, node: Node) -> str:
    """What is not of the form `${...}` stands for itself."""
    if not target.startswith("${"):
        return target
    kind, _, name = target[2:-1].partition(".")
    own = {
        "unique.id": node.ID,
        "unique.name": node.Name,
        "datacenter": node.Datacenter,
        "class": node.NodeClass,
        "pool": node.NodePool,
    }
    return {"attr": node.Attributes, "meta": node.Meta, "node": own}.get(kind, {}).get(name, UNSET)


def met_by(constraint: Constraint, node: Node) -> bool:
    wanted = Constraint(Operand=constraint.Operand or "=", RTarget=value_of(constraint.RTarget, node))
    return wanted.Operand in SPREADING or holds(wanted, value_of(constraint.LTarget, node))


def on_a_target(constraint: Constraint) -> Constraint | None:
    """With the node's property on the left. None if it is not about one property and a value."""
    left, operand, right = constraint.LTarget, constraint.Operand or "=", constraint.RTarget
    if operand in SPREADING or left.startswith("${") == right.startswith("${"):
        return None
    if left.startswith("${"):
        return Constraint(LTarget=left, Operand=operand, RTarget=right)
    if operand.startswith("set_contains"):
        return Constraint(LTarget=right, Operand="set_contains_any", RTarget=left)
    return Constraint(LTarget=right, Operand=_MIRRORED.get(operand, operand), RTarget=left)


def satisfying(constraints: Sequence[Constraint], usual: str = UNSET) -> str | None:
    """One value for constraints on one target: the usual one, if that will do. None if we find none."""
    sets = sorted({item for c in constraints if c.Operand.startswith("set_") for item in _items(c.RTarget)})
    single = (value for constraint in constraints for value in _candidates(constraint))
    candidates = (usual, *single, *([",".join(sets)] if sets else []), UNSET, "1")
    return next((value for value in candidates if all(holds(c, value) for c in constraints)), None)


def holds(constraint: Constraint, value: str) -> bool:
    operand, wanted = constraint.Operand, constraint.RTarget
    if value == UNSET:
        return operand in ("is_not_set", "!=", "not")
    match operand:
        case "is_set" | "is_not_set":
            return operand == "is_set"
        case "regexp":
            with suppress(re.error):
                return bool(re.search(wanted, value))
        case "version" if "-" in value and "-" not in wanted:  # unlike semver, it passes over prereleases
            return False
        case "version" | "semver":
            return bool(_BOUND.match(value)) and all(
                _within(value, *bound) for bound in _BOUND.findall(wanted)
            )
        case "set_contains" | "set_contains_all":
            return _items(wanted) <= _items(value)
        case "set_contains_any":
            return bool(_items(wanted) & _items(value))
        case "<" | "<=" | ">" | ">=" if _NUMBER.fullmatch(value) and _NUMBER.fullmatch(wanted):
            return _ORDERS[operand](float(value), float(wanted))
    return operand in _ORDERS and _ORDERS[operand](value, wanted)


def _candidates(constraint: Constraint) -> Iterator[str]:
    wanted = constraint.RTarget
    if constraint.Operand == "regexp":
        with suppress(re.error, KeyError, IndexError):  # Go's syntax is not quite Python's
            yield Xeger(random.Random(0)).xeger(wanted.replace(".*", "").replace(".+", "1"))
    elif constraint.Operand in ("version", "semver"):
        for _, version in _BOUND.findall(wanted):
            major, minor, patch = _numbers(version)[:3]
            yield from (f"{major}.{minor}.{patch}", f"{major}.{minor}.{patch + 1}", "0.0.1")
    elif constraint.Operand.startswith("set_"):
        yield from (item.strip() for item in wanted.split(","))
    elif wanted.isdecimal():
        yield from (wanted, str(int(wanted) + 1), str(max(int(wanted) - 1, 0)))
    else:
        yield from (wanted, f"{wanted}1", wanted[:-1])


def _items(text: str) -> set[str]:
    return {item.strip() for item in text.split(",")}


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)), 0, 0][:3]


def _within(value: str, sign: str, bound: str) -> bool:
    if sign == "~>":
        fixed = bound.count(".")
        return _numbers(value) >= _numbers(bound) and _numbers(value)[:fixed] == _numbers(bound)[:fixed]
    return _ORDERS.get(sign, _ORDERS["="])(_numbers(value), _numbers(bound))
