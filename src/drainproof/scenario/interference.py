class Interference:
    """What a scenario's handles tell a twist, and ask of it. This is how it goes without one."""

    @property
    def running(self) -> bool:
        return False

    def before_drain(self, node_id: str) -> None:
        """The scenario is about to have that node drained."""

    def while_waiting(self) -> None:
        """The scenario waits for Nomad, and has no step half done."""

    def before_step(self) -> None:
        """Returns once the scenario may touch the cluster."""

    def time_lost(self, since: float) -> float:
        """How much longer a wait that began then may take."""
        return 0

    def conclude(self, error: BaseException | None) -> BaseException | None:
        return error
