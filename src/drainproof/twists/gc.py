from drainproof.scenario.cluster import Cluster
from drainproof.twisting.twist import Steps, twist


@twist("gc", needs=["own-cluster"])
def gc(cluster: Cluster) -> Steps:
    """The servers collect all their garbage, as for `nomad system gc`."""
    yield
    cluster.collect_garbage()
