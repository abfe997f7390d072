"""Where work lies, and where it goes, is partly the scheduler's luck. A verdict may not be."""

import random
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from drainproof.nomad.api import shapes
from drainproof.nomad.scheduling.room import Cluster, GroupKey, Room, Work, work_of
from drainproof.rehearse.snapshot import Placed

Wave = Sequence[shapes.Node]  # nodes that drain at once

_MOST_TRIALS, _FEWEST_TRIALS = 120, 3
_MOVES = 60_000  # in all trials together
_COMPARED = 8


def worst_places(cluster: Cluster, jobs: Sequence[shapes.Job], waves: Sequence[Wave]) -> Iterator[Placed]:
    """For job files: as much of each group as can be, on the nodes of one wave. Each has them to itself."""
    room, new = cluster.start.copy(), [work for job in jobs for work in work_of(job)]
    for work, node_id in _put_system_jobs(cluster, room, new):
        yield _placed(work, 0, cluster.nodes[node_id])
    for work in (work for work in new if not work.job.on_every_node):
        most: list[str] = []
        suited = set(cluster.suited(work))
        for wave in waves:
            if len(most) < work.group.Count and (nodes := [node.ID for node in wave if node.ID in suited]):
                most = max(most, list(_filled(room.copy(), work, nodes)), key=len)
        yield from (_placed(work, slot, cluster.nodes[node_id]) for slot, node_id in enumerate(most))


def _put_system_jobs(cluster: Cluster, room: Room, new: list[Work]) -> list[tuple[Work, str]]:
    places = []
    for work in (work for work in new if work.job.on_every_node and work.group.Count):
        for node_id in cluster.suited(work):
            if room.fits(work, node_id):
                room.put(work, node_id)
                places.append((work, node_id))
    return places


def _filled(room: Room, work: Work, nodes: list[str]) -> Iterator[str]:
    for _ in range(work.group.Count):
        if node_id := next((node_id for node_id in nodes if room.fits(work, node_id)), None):
            room.put(work, node_id)
            yield node_id


def _placed(work: Work, slot: int, node: shapes.Node) -> Placed:
    return Placed(
        namespace=work.job.Namespace,
        job=work.job.ID,
        group=work.group.Name,
        name=f"{work.job.ID}.{work.group.Name}[{slot}]",
        node_id=node.ID,
        status="running",
        share=_share(work, node),
        healthy=work.job.Type == "service" or None,
    )


def _share(work: Work, node: shapes.Node) -> shapes.Share:
    addresses = [address for each in node.NodeResources.NodeNetworks for address in each.Addresses]
    ips = {address.get("Alias"): str(address.get("Address")) for address in addresses}
    ports = tuple(
        shapes.Port(Label=port.Label, Value=port.Value, HostIP=ips.get(port.HostNetwork or "default", ""))
        for network in work.group.networks
        for port in network.ReservedPorts
    )
    tasks = shapes.TaskShare(
        Cpu=shapes.Processor(CpuShares=int(work.load["cpu"])), Memory={"MemoryMB": int(work.load["memory"])}
    )
    shared = shapes.GroupShare(DiskMB=work.group.EphemeralDisk.SizeMB, Ports=ports)
    return shapes.Share(Tasks={work.group.Tasks[0].Name: tasks}, Shared=shared)


class Squeeze(NamedTuple):
    """A way in which a group is left without a node."""

    out: Wave  # none: before any drain
    suited: int  # how many other nodes would do, if they had room
    missing: int


def squeezes(
    cluster: Cluster, new_jobs: Sequence[shapes.Job], idle: Sequence[shapes.Job], waves: Sequence[Wave]
) -> dict[GroupKey, Squeeze]:
    """Tries the moves in many orders, and with many choices of node. The same input gives the same trials."""
    new = [work for job in new_jobs for work in work_of(job)]
    waiting = [work for job in idle for work in work_of(job) if work.group.Count]
    moves = sum(len(cluster.start.on(node.ID)) + len(waiting) for wave in waves for node in wave)
    moves += sum(len(cluster.nodes) if work.job.on_every_node else 3 * work.group.Count for work in new)
    found: dict[GroupKey, Squeeze] = {}
    for seed in range(min(max(_MOVES // max(moves, 1), _FEWEST_TRIALS), _MOST_TRIALS)):
        for key, squeeze in Trial(cluster, seed).run(new, waiting, waves):
            if key not in found or squeeze.missing > found[key].missing:
                found[key] = squeeze
    return found


class Trial:
    """One way in which the scheduler might choose."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster, self._random = cluster, random.Random(seed)
        self._liking = (0, 1, -1)[seed % 3]  # for any node, for a full one, or for an empty one

    def run(
        self, new: list[Work], waiting: list[Work], waves: Sequence[Wave]
    ) -> Iterator[tuple[GroupKey, Squeeze]]:
        room = self._cluster.start.copy()
        _put_system_jobs(self._cluster, room, new)
        wanted = [(work, "") for work in new if not work.job.on_every_node for _ in range(work.group.Count)]
        yield from self._squeezed(self.place(room, wanted, set()), ())
        waiting = [work for work in waiting if any(self.choices(room, work, set()))]
        for wave in waves:
            out = {node.ID for node in wave}
            leaving = [(work, node.ID) for node in wave for work in room.on(node.ID)]
            for work, node_id in leaving:
                if work.job.Type == "batch":
                    room.take(work, node_id)
            left = self.place(room, [move for move in leaving if move[0].job.Type == "service"], out)
            yield from self._squeezed(left, wave)
            yield from self._squeezed([w for w in waiting if not any(self.choices(room, w, out))], wave)
            self.place(room, [(work, "") for work in left], set())

    def place(self, room: Room, moves: list[tuple[Work, str]], out: Container[str]) -> list[Work]:
        """Each is with the node that it leaves. Gives those that find no other."""
        left = []
        self._random.shuffle(moves)
        for work, old in moves:
            if old:
                room.take(work, old)
            if choices := list(islice(self.choices(room, work, out), _COMPARED if self._liking else 1)):
                room.put(work, max(choices, key=lambda new: self._liking * room.fullness(new)))
            else:
                left.append(work)
        return left

    def choices(self, room: Room, work: Work, out: Container[str]) -> Iterator[str]:
        suited = self._cluster.suited(work)
        first = self._random.randrange(len(suited) or 1)
        in_turn = (*suited[first:], *suited[:first])
        return (node_id for node_id in in_turn if node_id not in out and room.fits(work, node_id))

    def _squeezed(self, left: list[Work], wave: Wave) -> Iterator[tuple[GroupKey, Squeeze]]:
        for work in dict.fromkeys(left):
            if suited := self._cluster.suited(work):  # if none suits it, we have misread it
                others = len({*suited} - {node.ID for node in wave})
                yield work.key, Squeeze(wave, others, left.count(work))
