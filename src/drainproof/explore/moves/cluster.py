"""What is done to the cluster as a whole."""

from drainproof.explore.step import Step, Table


class AddNode(Step, frozen=True, tag="add-node"):
    weight = 0.3

    def meets(self, job: Step, nodes: set[int]) -> bool:
        return False

    def play(self, table: Table) -> None:
        table.do(table.cluster.add_node)


class Gc(Step, frozen=True, tag="gc"):
    weight = 3

    def play(self, table: Table) -> None:
        table.do(table.cluster.collect_garbage)
