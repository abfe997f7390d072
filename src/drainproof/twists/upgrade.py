from drainproof.scenario.cluster import Cluster
from drainproof.twisting import agents
from drainproof.twisting.twist import Steps, twist


@twist("upgrade", needs=["faults", "loopback"], upgrade=True)
def upgrade(cluster: Cluster) -> Steps:
    """The agents start on the build of `--upgrade-from`, and are upgraded in place: first the servers."""
    yield
    agents.restart_servers(cluster, cluster.build)
    for node in cluster.nodes:
        agents.restart_client(node, cluster.build)
