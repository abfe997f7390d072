from contextlib import suppress

from drainproof.errors import Unsupported, WaitTimeout
from drainproof.model.timers import SOON
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.waits import eventually
from drainproof.twisting.twist import Steps, twist


@twist("quiet", at=["last-mark"], needs=["faults"])
def quiet(cluster: Cluster) -> Steps:
    """The other clients are frozen while the last work leaves, so no replacement wakes a sleeping drainer."""
    node = yield
    if not (others := [other.agent for other in cluster.nodes if other is not node]):
        raise Unsupported("there is no other client to silence")
    if cluster.servers[0].config["Server"]["HeartbeatGrace"]:  # it is not the default
        raise Unsupported("the servers might give a silent client up")
    for agent in others:
        agent.freeze()
    with suppress(WaitTimeout):  # the rules say whether the drain is late
        eventually(lambda: not node.draining, timeout=2 * SOON)
    for agent in others:
        agent.thaw()
