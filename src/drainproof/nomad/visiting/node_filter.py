"""Chooses nodes by `KEY=VALUE[,VALUE]`. Commas mean any of; several terms mean all of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from drainproof.errors import BadInput, unknown
from drainproof.nomad.api.decode import Json

_PLAIN = ("id", "name", "class", "pool")
_PREFIXES = ("meta", "attr")
_SHORT_ID = 8  # as `nomad node status` shows it


@dataclass(frozen=True)
class NodeFilter:
    terms: tuple[tuple[str, tuple[str, ...]], ...]

    @classmethod
    def parse(cls, terms: str | Iterable[str]) -> "NodeFilter":
        parsed = tuple(map(_term, [terms] if isinstance(terms, str) else terms))
        if not parsed:
            raise BadInput("a node filter needs at least one KEY=VALUE")
        return cls(parsed)

    def __str__(self) -> str:
        return " and ".join(f"{key}={','.join(values)}" for key, values in self.terms)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(_holds(key, values, labels) for key, values in self.terms)

    def may_match(self, labels: Mapping[str, str]) -> bool:
        """For a node whose meta and attributes are not yet known."""
        return all(_holds(key, values, labels) for key, values in self.terms if key in _PLAIN)


def labels_of(node: Json) -> dict[str, str]:
    labels = {"id": node["ID"], "name": node["Name"], "class": node.get("NodeClass", "")}
    labels["pool"] = node.get("NodePool") or "default"
    for prefix, field in ("meta", "Meta"), ("attr", "Attributes"):
        labels |= {f"{prefix}.{key}": value for key, value in (node.get(field) or {}).items()}
    return labels


def _holds(key: str, values: tuple[str, ...], labels: Mapping[str, str]) -> bool:
    return labels.get(key) in values or (key == "id" and labels[key][:_SHORT_ID] in values)


def _term(text: str) -> tuple[str, tuple[str, ...]]:
    name, equals, listed = str(text).partition("=")
    values = tuple(value.strip() for value in listed.split(","))
    if not (equals and all(values)):
        raise BadInput(f"{text!r} is not a node filter: write KEY=VALUE[,VALUE], such as class=staging")
    kind, dot, rest = name.strip().partition(".")
    key = kind.lower() + dot + rest
    if key not in _PLAIN and not (kind.lower() in _PREFIXES and rest):
        raise BadInput(unknown("node filter key", name.strip(), (*_PLAIN, "meta.X", "attr.X")))
    return key, tuple(map(str.lower, values)) if key == "id" else values
