"""What the drains of some nodes have yet to finish. A watch that ends on any of it has not passed."""

from collections import Counter
from collections.abc import Collection, Iterator

from drainproof.history.file import History
from drainproof.history.records import JobKey
from drainproof.history.timeline import Timeline
from drainproof.judging import availability
from drainproof.live.recording import Recording

_NAMED = 5


def under_way(recording: Recording, nodes: Collection[str]) -> Iterator[str]:
    """What time alone may finish."""
    for node in filter(None, map(recording.nodes.get, nodes)):
        if node.drain and node.status != "purged":
            yield f"{node.name} was still draining"
    moved = _moved(recording, nodes)
    for a in recording.allocations.values():
        if a.node_id in nodes and (a.marked or not a.live):
            if not a.ended:
                yield f"{a.name} was still stopping"
        elif a.live and (a.job_key, a.group) in moved and (a.status == "pending" or not a.found):
            service = recording.jobs[a.job_key].type == "service"
            if a.id in recording.booting or (a.healthy is None if service else a.status != "running"):
                yield f"{a.name} was still starting"


def stranded(recording: Recording, nodes: Collection[str], history: History) -> Iterator[str]:
    """The services that the drains have left down, or short."""
    yield from (f"{group.name} was down" for group in availability.of(Timeline(history)) if group.stays_down)
    placed = Counter((a.job_key, a.group) for a in recording.allocations.values() if a.live)
    for key, name in sorted(_moved(recording, nodes)):
        job = recording.jobs[key]
        group = job.groups.get(name)
        if group and job.type == "service" and not job.stopped and placed[key, name] < group.count:
            yield f"only {placed[key, name]} of {group.count} of {job.id}.{name} had a node"


def in_words(loose_ends: list[str]) -> str:
    more = len(loose_ends) - _NAMED
    return ", and ".join(loose_ends[:_NAMED]) + (f", and {more} more were unfinished" if more > 0 else "")


def _moved(recording: Recording, nodes: Collection[str]) -> set[tuple[JobKey, str]]:
    here = (a for a in recording.allocations.values() if a.node_id in nodes)
    return {(a.job_key, a.group) for a in here if a.marked or a.status == "lost"}
