"""Clients that gather their news of replacements, for as long as that makes no wave of drains longer.

Each piece of such news can start a batch of the drainer's, which takes a real second. A group that is not
the last to leave can wait for another's batch. It moves later than it would, but falls no further.
"""

import math
from collections.abc import Container

from drainproof.model import drainer
from drainproof.model.timers import BATCH
from drainproof.nomad.scheduling.room import GroupKey
from drainproof.rehearse.clients import Clients, Reports
from drainproof.rehearse.standins import StandIn


class GatheringClients(Clients):
    _told_at = math.inf  # when all that has been gathered is told
    _telling = False

    def _holds_back(self, stand_in: StandIn) -> bool:
        return not (self._telling or self.at_once) and _is_starting(stand_in)

    def reports(self, now: float) -> Reports:
        self._telling, self._told_at = now >= self._told_at, math.inf
        return super().reports(now)

    def next_report_at(self, draining: Container[str]) -> float:
        others, healthy_at, soon = math.inf, dict[GroupKey, list[float]](), dict[GroupKey, float]()
        for stand_in in (stand_in for stand_in in self._active if stand_in.script):
            key, at = (stand_in.state.job_key, stand_in.state.group), stand_in.script[-1][0]
            if _is_starting(stand_in):
                healthy_at.setdefault(key, []).append(at)
            else:
                others = min(others, stand_in.script[0][0])
                soon |= {key: at + self._until_healthy(key)} if stand_in.stopping else {}
        rest = {key: seconds for key in {*healthy_at, *soon} if (seconds := self._rest(key, draining))}
        goes_on_at = soon | {key: min(moments) for key, moments in healthy_at.items()}
        empty_at = max((goes_on_at[key] + rest[key] for key in rest), default=0.0)
        latest = [empty_at - rest[key] for key in rest.keys() & healthy_at.keys()]
        all_healthy_at = max(map(max, healthy_at.values()), default=math.inf)
        # Past the first moment, so that a rounding error does not leave it untold.
        self._told_at = min(latest, default=all_healthy_at) + 1e-3
        return min(others, self._told_at)

    def _until_healthy(self, key: GroupKey) -> float:
        timing, (job, group) = self._timings[key], key
        return timing.start + timing.checks + self.specs[job].groups[group].min_healthy_time

    def _rest(self, key: GroupKey, draining: Container[str]) -> float:
        """From when its next may move, until its last has left."""
        waiting = [
            s for s in self.in_group[key] if s.state.node_id in draining and drainer.has_yet_to_move(s.state)
        ]
        if not (waiting and drainer.paces(job := waiting[0].job)):
            return 0.0
        rounds = math.ceil(len(waiting) / (job.groups[key[1]].max_parallel or 1))
        return rounds * (BATCH + self._timings[key].stop) + (rounds - 1) * self._until_healthy(key)


def _is_starting(stand_in: StandIn) -> bool:
    return stand_in.is_changing and not (stand_in.stopping or stand_in.is_batch)
