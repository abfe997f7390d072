"""Where work may be as a plan goes on. The real scheduler's choices are not known, so this keeps many.

Room is tried in several arrangements. Budgets are held against the most that could be on a node.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from drainproof.model.timers import SOON
from drainproof.nomad.scheduling.room import Claim, GroupKey, Room, Work, work_of
from drainproof.planning import stakes
from drainproof.planning.case import Case
from drainproof.planning.stakes import Obstacle, Part, Stake
from drainproof.rehearse.luck import Trial

_MOST_TRIALS, _FEWEST_TRIALS = 30, 3
_MOVES = 6000  # in all trials together

Tally = Counter[GroupKey]


@dataclass(frozen=True, kw_only=True)
class Wave:
    """As far as it has been chosen."""

    rooms: list[Room]  # one for each trial, with the wave's work moved
    left: list[Counter[Work]]  # and what found no node in it
    nodes: tuple[str, ...] = ()
    hosts: frozenset[str] = frozenset()  # nodes that are still to come, and stay open to take its work
    sure: Tally = field(default_factory=Counter)  # what is on its nodes
    maybe: Tally = field(default_factory=Counter)  # what earlier waves may have put there
    gained: Tally = field(default_factory=Counter)  # system jobs on its nodes' successors

    @property
    def groups(self) -> list[GroupKey]:
        return list({**self.sure, **self.maybe})


class Outlook:
    def __init__(self, case: Case, to_come: Iterable[str], hopeful: Collection[GroupKey] = ()) -> None:
        """Of the `hopeful` groups, it is not asked what the worst of luck would do."""
        self.case, self.cluster = case, case.cluster
        self.stakes, self.slowest = (stakes.of(case, slowest=slowest) for slowest in (False, True))
        self.to_come, self._hopeful = dict.fromkeys(to_come), hopeful
        self.sure = {id: Counter(work.key for work in self.cluster.start.on(id)) for id in self.cluster.nodes}
        self.maybe: dict[str, Tally] = defaultdict(Counter)
        self._loose, self._gained = Tally(), Tally()
        self._absent = {node.ID for node in case.successors.values()}
        for node in case.added:
            self._gained += self.sure[node.ID]
        self.suited = cache(lambda work: frozenset(self.cluster.suited(work)))
        self.idle = [work for idle in case.snapshot.idle for work in work_of(idle.job) if work.group.Count]
        trials = _MOVES // (len(case.snapshot.allocations) + 1)
        self._trials = [Trial(self.cluster, n) for n in range(min(max(trials, _FEWEST_TRIALS), _MOST_TRIALS))]
        self._rooms = [self.cluster.start.copy() for _ in self._trials]
        self._waiting = self._place_what_is_missing()

    def _place_what_is_missing(self) -> list[Counter[Work]]:
        services = [stake for stake in self.stakes.values() if stake.job.Type == "service"]
        missing = +Counter({stake.work: stake.group.Count - stake.placed for stake in services})
        waiting = self._placed(self._rooms, [missing] * len(self._rooms), self._absent)
        for work in (work for work in missing if work.job.key in self.case.scaled):
            found = missing[work] - max(left[work] for left in waiting)
            for stake in self.stakes[work.key], self.slowest[work.key]:
                stake.placed, stake.serving = stake.placed + found, stake.serving + found
        return waiting

    def _placed(
        self, rooms: list[Room], work: list[Counter[Work]], out: Container[str]
    ) -> list[Counter[Work]]:
        trials = zip(self._trials, rooms, work, strict=True)
        return [Counter(t.place(room, [(w, "") for w in some.elements()], out)) for t, room, some in trials]

    def empty_wave(self) -> Wave:
        return Wave(rooms=self._rooms, left=[Counter() for _ in self._rooms])

    def closed_in(self, wave: Wave) -> set[str]:
        successors = (self.case.successors.get(node) for node in wave.nodes)
        return (self.to_come.keys() | self._absent) - wave.hosts - {new.ID for new in successors if new}

    def emptied(
        self, rooms: list[Room], nodes: Iterable[str], out: Container[str]
    ) -> tuple[list[Room], list[Counter[Work]]]:
        """Copies of the rooms with those nodes' services moved, and what found no node in each."""
        rooms, left = [room.copy() for room in rooms], []
        for trial, room in zip(self._trials, rooms, strict=True):
            moves = [(work, node) for node in nodes for work in room.on(node) if work.job.Type == "service"]
            stuck = trial.place(room, moves, out)
            left.append(Counter(work for work in stuck if not self._is_misread(work, moves)))
        return rooms, left

    def _is_misread(self, work: Work, moves: list[tuple[Work, str]]) -> bool:
        """It runs on an open node that we think does not suit it. Then only the twin can tell."""
        nodes = (self.cluster.nodes[node] for each, node in moves if each is work)
        return any(n.SchedulingEligibility == "eligible" and n.ID not in self.suited(work) for n in nodes)

    def most(self, key: GroupKey, sure: int, maybe: int) -> int:
        """Of a group's allocations, on some nodes."""
        stake = self.stakes[key]
        return max(sure, min(sure + min(maybe, self._loose[key]), stake.group.Count))

    def most_in(self, wave: Wave, key: GroupKey) -> int:
        return self.most(key, wave.sure[key], wave.maybe[key])

    def most_on(self, node: str, key: GroupKey) -> int:
        return self.most(key, self.sure[node][key], self.maybe[node][key])

    def groups_on(self, node: str) -> list[GroupKey]:
        return list({**self.sure[node], **self.maybe[node]})

    def gained(self, wave: Wave, key: GroupKey) -> int:
        return self._gained[key] + wave.gained[key]

    def obstacles(self, wave: Wave, keys: Iterable[GroupKey], *, slowest: bool = False) -> list[Obstacle]:
        every = self.slowest if slowest else self.stakes
        return [found for key in keys for found in every[key].obstacles(self.part(wave, key, every))]

    def part(self, wave: Wave, key: GroupKey, every: Mapping[GroupKey, Stake]) -> Part:
        stake, most = every[key], self.most_in(wave, key)
        left = [most] if stake.job.on_every_node else [each[stake.work] for each in wave.left]
        part = Part(most, moves=min(left) < wave.sure[key], gained=self.gained(wave, key), nodes=wave.nodes)
        if not max(left):
            return part
        nodes = (self.cluster.nodes[node] for node in wave.nodes if self.most_on(node, key))
        return part._replace(
            stranded=max(left),
            pinned=not stake.job.on_every_node and self._is_pinned(wave, stake.work),
            returns=all(map(self.case.returns, nodes)),
            emptied=0.0 if stake.fewest(part) else self._emptied_in(wave, every),
        )

    def _is_pinned(self, wave: Wave, work: Work) -> bool:
        others, bare = self.suited(work) - self._absent - {*wave.nodes}, Room(self.cluster)
        room = next(room for room, left in zip(wave.rooms, wave.left, strict=True) if left[work])
        for node in others:
            for peer in (peer for peer in room.on(node) if peer.job.key == work.job.key):
                bare.put(peer, node)
        return not any(bare.fits(work, node) for node in others)

    def _emptied_in(self, wave: Wave, every: Mapping[GroupKey, Stake]) -> float:
        ends = {False: 0.0, True: 0.0}
        for stake in (every[key] for key in wave.groups):
            told = min(stake.leaves_in(self.most_in(wave, stake.key), wave.nodes), self.case.deadline)
            ends[stake.goes_last] = max(ends[stake.goes_last], told + stake.timing.stop)
        return sum(ends.values()) + SOON

    def tight(self, wave: Wave) -> Iterator[tuple[Room, Work]]:
        """What has only just found room, so that another order of the moves might leave it without."""
        closed = self.closed_in(wave)
        for trial, room, left in zip(self._trials, wave.rooms, wave.left, strict=True):
            for work in (self.stakes[key].work for key in wave.sure):
                counts = work.job.Type == "service" and not (left[work] or work.needs_own_node)
                if counts and self.suited(work) and not any(trial.choices(room, work, closed)):
                    yield room, work

    def landings(self, wave: Wave, host: str, keys: Iterable[GroupKey]) -> Iterator[tuple[GroupKey, int]]:
        """Each of the wave's groups that the host could have more of afterwards, and how many in all."""
        for key in keys:
            work = self.stakes[key].work
            if work.job.Type == "service" and host in self.suited(work) and key not in self._hopeful:
                now, alone = self.most_on(host, key), any(isinstance(what, Claim) for what in work.load)
                if (then := min(now + self.most_in(wave, key), 1 if alone else work.group.Count)) > now:
                    yield key, then

    def waiting(self) -> set[Work]:
        return {work for left in self._waiting for work in left}

    def go_through(self, wave: Wave) -> None:
        landings = [(host, *each) for host in wave.hosts for each in self.landings(wave, host, wave.groups)]
        self._loose += Counter({key: self.most_in(wave, key) for _, key, _ in landings})
        for host, key, then in landings:
            self.maybe[host][key] = then - self.sure[host][key]
        self._gained.update(wave.gained)
        self._rooms = [room.copy() for room in wave.rooms]
        for node in wave.nodes:
            del self.to_come[node]
            if successor := self.case.successors.get(node):
                self._absent.remove(successor.ID)
            if not self.case.returns(self.cluster.nodes[node]):
                self._absent.add(node)
                self._gained.subtract(k for k in self.sure[node] if self.stakes[k].job.on_every_node)
            for room in self._rooms:
                for work in (work for work in room.on(node) if self.stakes[work.key].is_batch):
                    room.take(work, node)
        # What waited for this wave's nodes competes with what has waited longer.
        waiting = [old + new for old, new in zip(self._waiting, wave.left, strict=True)]
        self._waiting = self._placed(self._rooms, waiting, (self.to_come.keys() | self._absent) - wave.hosts)
