from drainproof.scenario.cluster import Cluster
from drainproof.twisting import agents
from drainproof.twisting.twist import Steps, twist


@twist("restore-snapshot", needs=["faults"])
def restore_snapshot(cluster: Cluster) -> Steps:
    """Every server takes a Raft snapshot, is killed, and starts again from that snapshot."""
    idle = cluster.run("parent", kind="parameterized")
    yield
    for server in cluster.servers:
        server.take_snapshot()
    # Only events after the snapshot come again. By one of those, the recorder proves that it missed none.
    idle.stop()
    agents.restart_servers(cluster)
