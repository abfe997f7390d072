from drainproof.scenario.cluster import Cluster
from drainproof.twisting import agents
from drainproof.twisting.twist import Steps, twist


@twist("restart-client", needs=["faults", "loopback"])
def restart_client(cluster: Cluster) -> Steps:
    """The draining node's agent stops and starts again, while its tasks run on."""
    node = yield
    agents.restart_client(node)
