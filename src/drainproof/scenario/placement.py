"""Starts a job on chosen nodes while leaving it free to move."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import cast

from drainproof.errors import BadInput
from drainproof.scenario.node import Node

Nodes = Node | Sequence[Node]


def listed(nodes: Nodes | None) -> list[Node]:
    if nodes is None:
        return []
    chosen = list(nodes) if isinstance(nodes, list | tuple) else [cast(Node, nodes)]
    for node in chosen:
        if not isinstance(node, Node):
            raise BadInput(f"`on` takes nodes from `cluster.nodes`, not {node!r}")
    return chosen


@contextmanager
def only_eligible(chosen: Sequence[Node], nodes: Sequence[Node]) -> Iterator[None]:
    """Closes the other nodes meanwhile. A constraint would hold the job there; an affinity is only a wish."""
    for node in chosen:
        if not node.eligible:
            raise BadInput(f"cannot start a job on {node.name}: it is not eligible")
    with ExitStack() as reopen:
        for node in nodes:
            if chosen and node not in chosen and node.eligible and node.status == "ready":
                node.set_eligible(False)
                reopen.callback(node.set_eligible, True)
        yield
