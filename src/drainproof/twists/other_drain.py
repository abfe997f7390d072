from drainproof.scenario.cluster import Cluster
from drainproof.twisting.twist import Steps, twist


@twist("other-drain", needs=["own-cluster"])
def other_drain(cluster: Cluster) -> Steps:
    """A node that the scenario knows nothing of drains too, of a service that has nowhere to go."""
    bystander = cluster.add_node()
    cluster.run("aside", node_id=bystander.id, count=2).wait_healthy()
    bystander.set_eligible(False)
    yield
    bystander.drain()
