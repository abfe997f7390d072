"""Nodes that are yet to be bought, each like one that is there."""

import uuid
from collections.abc import Iterable, Sequence
from itertools import count

from msgspec.structs import replace

from drainproof.nomad.api import shapes


def like(models: Iterable[shapes.Node], fleet: Sequence[shapes.Node]) -> list[shapes.Node]:
    """One for each model, named `new-1` and so on, unless the fleet has that name."""
    taken = {node.Name for node in fleet}
    names = (name for n in count(1) if (name := f"new-{n}") not in taken)
    return [_copy(model, name) for model, name in zip(models, names, strict=False)]


def _copy(model: shapes.Node, name: str) -> shapes.Node:
    """A job that is pinned to the model by something unique stays pinned to it."""

    def own(values: dict[str, str]) -> dict[str, str]:
        return {key: name if key.startswith("unique.") else value for key, value in values.items()}

    return replace(
        model,
        ID=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{model.ID}/{name}")),
        Name=name,
        Attributes=own(model.Attributes),
        Meta=own(model.Meta),
        SchedulingEligibility="eligible",
    )
