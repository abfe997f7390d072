"""What a scenario holds in its hands: the cluster, its nodes, jobs and drains, and the waits."""
