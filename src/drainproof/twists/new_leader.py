from drainproof.scenario.cluster import Cluster
from drainproof.twisting import agents
from drainproof.twisting.twist import Steps, twist


@twist("new-leader", needs=["faults"], profile="ha")
def new_leader(cluster: Cluster) -> Steps:
    """The leader of three servers is killed, and comes back once another has taken over."""
    yield
    leader = cluster.wait_leader()
    leader.kill()
    cluster.wait_leader()
    leader.start()
    agents.wait_whole(cluster)
