"""Making the CSI plugin slow, or making it fail."""

from collections.abc import Sequence
from random import Random
from typing import Any, get_args

from drainproof.explore.step import Call, Step, Table


class _OnThePlugin(Step, frozen=True):
    needs_clients = True

    @classmethod
    def applies(cls, earlier: Sequence[Step]) -> bool:
        return any(step.volume for step in earlier)

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"call": random.choice(get_args(Call))}

    def meets(self, job: Step, nodes: set[int]) -> bool:
        return bool(job.volume)


class SlowCsi(_OnThePlugin, frozen=True, tag="slow-csi"):
    weight = 4

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return super().terms(random) | {"seconds": random.choice((1, 3))}

    def play(self, table: Table) -> None:
        if table.plugin:
            table.do(table.plugin.slow_down, self.call, self.seconds or 1)


class FailCsi(_OnThePlugin, frozen=True, tag="fail-csi"):
    weight = 2

    def play(self, table: Table) -> None:
        if table.plugin:
            table.do(table.plugin.fail, self.call)
