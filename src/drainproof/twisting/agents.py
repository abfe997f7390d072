"""Restarts that several twists share. Each returns once Nomad is whole again."""

from drainproof.errors import Unsupported, WaitTimeout
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.node import Node
from drainproof.support.builds import Build


def restart_client(node: Node, build: Build | None = None) -> None:
    if node.agent.config["Client"].get("Drain"):
        raise Unsupported(f"{node.name} drains itself when it is stopped")
    missed = _heartbeats_missed(node)
    try:
        node.agent.restart(build)
    except WaitTimeout:
        if any(
            allocation.previous_id and allocation.status == "pending" for allocation in node.allocations()
        ):
            issue = "known issue waiting-replacement-blocks-shutdown"
            raise Unsupported(f"{node.name} cannot stop while a replacement waits on it ({issue})") from None
        raise
    node.agent.wait_ready()
    if _heartbeats_missed(node) > missed:
        raise Unsupported(f"the servers gave {node.name} up before it was back")


def restart_servers(cluster: Cluster, build: Build | None = None) -> None:
    """All at once, and without warning."""
    for server in cluster.servers:
        server.kill()
    for server in cluster.servers:
        server.start(build)
    wait_whole(cluster)


def wait_whole(cluster: Cluster) -> None:
    """A client that is asked for the leader tries its servers again at once."""
    for server in cluster.servers:
        server.wait_ready()
    for node in cluster.nodes:
        if node.agent.running:  # it may have drained itself and left
            node.agent.wait_ready()


def _heartbeats_missed(node: Node) -> int:
    return node.events().count("Node heartbeat missed")
