from drainproof.scenario.cluster import Cluster
from drainproof.twisting import agents
from drainproof.twisting.twist import Steps, twist


@twist("restart-server", needs=["faults"])
def restart_server(cluster: Cluster) -> Steps:
    """Every server is killed, and starts again from its Raft log."""
    yield
    agents.restart_servers(cluster)
