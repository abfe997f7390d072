"""The moments of a drain at which a twist can fire."""

from drainproof.history.records import Allocation, JobState, NodeState
from drainproof.model import drainer
from drainproof.nomad.recording.recorder import Recorder

MOMENTS = ("before", "begun", "first-mark", "stopping", "last-mark", "completion")


def reached(recorder: Recorder, node_id: str) -> set[str]:
    """The moments that the drain of that node is at."""
    node, jobs = recorder.latest(NodeState)[node_id], recorder.latest(JobState)
    if not node.drain:
        return {"completion"} if node.last_drain else set()
    work = [a for a in recorder.latest(Allocation).values() if a.node_id == node_id and not a.ended]
    awaited = [a for a in work if drainer.waits_for(jobs.get(a.job_key), a)]
    now = {
        "begun": True,
        "first-mark": any(a.marked for a in work),
        "stopping": any(a.desired != "run" for a in work),
        "last-mark": bool(awaited) and all(a.marked for a in awaited),
    }
    return {moment for moment, holds in now.items() if holds}
