"""Chooses the waves, one after another, each as wide as budgets and room allow.

Nodes that are still to come are closed, so work goes to those that are done and moves only once. It also
means that what a later wave holds does not depend on the scheduler's luck. Until enough nodes are done, a
few that are still to come stay open as hosts.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice

from drainproof.nomad.scheduling.room import GroupKey, Room, Work
from drainproof.planning import hazards
from drainproof.planning.case import Case
from drainproof.planning.outlook import Outlook, Wave
from drainproof.planning.stakes import Obstacle, Part, Stake
from drainproof.rehearse.play import Step

Blocked = Mapping[str, list[Obstacle]]  # by the node's id

# The share of the work that may move twice, in one wave and in all, only to make waves wider.
_TWICE_IN_A_WAVE, _TWICE = 0.1, 0.15
# A wave is filled with nodes that keep it short, before it takes those that make a group move in more rounds.
_ROUNDS = (1, 2, 3, 4, math.inf)
_COMPARED = 8


@dataclass(frozen=True, kw_only=True)
class Draft:
    steps: list[Step]
    blocked: Blocked
    stakes: Mapping[GroupKey, Stake]  # with each guess at its worst
    stranded: set[GroupKey]  # groups that may wait for a node to come back
    open_while_waiting: set[str]  # nodes that may be given work before their turn
    at_worst: list[Obstacle]  # with each guess at its worst
    hoped: Collection[GroupKey] = ()  # groups that bad luck could pile on a node that is still to come


def draft(case: Case, blocked: Blocked, alone: Collection[str] = ()) -> Draft:
    """The twin has found some nodes `blocked`, and that others need a wave `alone`, with all else open."""
    careful, feared = _without_the_blocked(case, blocked, alone, ())
    if feared and len(careful.blocked) > len(blocked):
        hopeful, _ = _without_the_blocked(case, blocked, alone, feared)
        if len(hopeful.blocked) < len(careful.blocked):
            return replace(hopeful, hoped=feared)
    return careful


def _without_the_blocked(
    case: Case, blocked: Blocked, alone: Collection[str], hopeful: Collection[GroupKey]
) -> tuple[Draft, set[GroupKey]]:
    """A blocked node is not closed, and takes work. So each that is found changes the waves."""
    feared: set[GroupKey] = set()
    while True:
        drafter = _Drafter(case, [node.ID for node in case.nodes if node.ID not in blocked], alone, hopeful)
        if not (stuck := drafter.obstacles(drafter.hopeless())):
            waves = list(drafter.waves())
            feared |= drafter.feared
            if not (stuck := drafter.obstacles(drafter.to_come)):
                return drafter.as_draft(waves, blocked), feared
        blocked = {**blocked, **stuck}


class _Drafter:
    def __init__(
        self, case: Case, nodes: list[str], alone: Collection[str], hopeful: Collection[GroupKey]
    ) -> None:
        self._case, self._alone = case, alone
        self._see = see = Outlook(case, nodes, hopeful)
        self.to_come = see.to_come
        self.feared: set[GroupKey] = set()  # groups for whose sake a host was refused
        self._at_worst: list[Obstacle] = []
        self._load = {
            node: sum(w.job.Type == "service" for w in see.cluster.start.on(node)) for node in nodes
        }
        self._work = sum(self._load.values())
        self._twice = 0
        # Batch work gets time to finish, and little is moved while little room is free.
        self._order = sorted(nodes, key=lambda node: (self._batch_time(node), self._load[node]))
        self._by_itself: dict[str, Wave] = {}

    def _batch_time(self, node: str) -> float:
        stakes = (self._see.stakes[key] for key in self._see.sure[node])
        return max((stake.leaves_in(1, [node]) for stake in stakes if stake.is_batch), default=0)

    def obstacles(self, nodes: Iterable[str]) -> Blocked:
        """Of each of those nodes, if it went next and by itself."""
        return {node: self._causes(node) for node in nodes if self._obstacles(self._only(node), node)}

    def _causes(self, node: str) -> list[Obstacle]:
        """Without those that come only of closed nodes, and with each outage as long as it could be."""
        see = self._see
        wave = replace(self._with(see.empty_wave(), node), hosts=frozenset(see.to_come) - {node})
        rooms, left = see.emptied(wave.rooms, [node], see.closed_in(wave))
        if not self._obstacles(wave := replace(wave, rooms=rooms, left=left), node):
            wave = self._only(node)
        outages = {each.group: each.outage for each in see.obstacles(wave, wave.groups, slowest=True)}
        return [o._replace(outage=outages.get(o.group, o.outage)) for o in self._obstacles(wave, node)]

    def hopeless(self) -> Iterator[str]:
        """The nodes that no room and no other order would help."""
        see = self._see
        for node in see.to_come:
            wave = self._with(see.empty_wave(), node)
            parts = {key: see.part(wave, key, see.stakes)._replace(moves=False) for key in see.sure[node]}
            if any(see.stakes[key].obstacles(part) for key, part in parts.items()):
                yield node

    def waves(self) -> Iterator[tuple[Wave, set[str]]]:
        """Each with the nodes that its work could go to."""
        see = self._see
        while wave := self._next_wave():
            self._at_worst += see.obstacles(wave, wave.groups, slowest=True)
            self._twice += self._may_move_twice(wave)
            services = {see.stakes[key].work for key in wave.groups if see.stakes[key].job.Type == "service"}
            yield wave, {node for work in services | see.waiting() for node in see.suited(work)}
            see.go_through(wave)
            self._by_itself.clear()

    def _next_wave(self) -> Wave | None:
        order = [node for node in self._order if node in self._see.to_come]
        grown = self._grown([self._see.empty_wave()], order)[1:]
        if not grown:  # so more work has to move twice than we would like
            firsts = ((self._only(node), node) for node in order)
            if not (first := next((wave for wave, node in firsts if not self._obstacles(wave, node)), None)):
                return None
            grown = self._grown([first], order)
        return next(filter(None, map(self._in_any_order, map(self._with_room_for_runs, reversed(grown)))))

    def _grown(self, grown: list[Wave], order: list[str]) -> list[Wave]:
        """The wave after each node that joins it."""
        refused = set(self._alone)
        for rounds in _ROUNDS if refused.isdisjoint(grown[-1].nodes) else ():
            for node in order:
                wave = grown[-1]
                if len(wave.nodes) >= self._case.max_parallel:
                    break
                if node not in refused and node not in wave.hosts and self._gets_on_with(wave, node, rounds):
                    refused.add(node)  # whether it joins or not, it is not asked again
                    if (wider := self._joined(wave, node, thrifty=True)) and self._is_sound(
                        wider, node, wave
                    ):
                        grown.append(wider)
        return grown

    def _gets_on_with(self, wave: Wave, node: str, rounds: float) -> bool:
        """A wave holds no more of a group than that can spare, unless one node does by itself."""
        see, successor = self._see, self._case.successors.get(node)
        for key in see.groups_on(node) if node not in wave.nodes else ():
            stake, before = see.slowest[key], see.most_in(wave, key)
            most = see.most(key, wave.sure[key] + see.sure[node][key], wave.maybe[key] + see.maybe[node][key])
            if most > max(before, see.most_on(node, key)):
                gained = see.gained(wave, key) + (see.sure[successor.ID][key] if successor else 0)
                if most > stake.spare(gained) or stake.rounds(most) > max(rounds, stake.rounds(before)):
                    return False
                if stake.leaves_in(most) + stake.timing.stop > self._case.deadline:
                    return False
        return node not in wave.nodes

    def _with(self, wave: Wave, node: str) -> Wave:
        """With the node's work counted, but not yet moved."""
        see, successor = self._see, self._case.successors.get(node)
        return replace(
            wave,
            nodes=(*wave.nodes, node),
            sure=wave.sure + see.sure[node],
            maybe=wave.maybe + see.maybe[node],
            gained=wave.gained + see.sure[successor.ID] if successor else wave.gained,
        )

    def _only(self, node: str) -> Wave:
        if node not in self._by_itself:
            wave = self._joined(self._see.empty_wave(), node, thrifty=False)
            assert wave
            self._by_itself[node] = wave
        return self._by_itself[node]

    def _joined(self, before: Wave, node: str, *, thrifty: bool) -> Wave | None:
        """With as few more hosts as it needs. None if it is `thrifty`, and too much would move twice."""
        see, wave = self._see, self._with(before, node)
        if node in self._alone:
            wave = replace(wave, hosts=frozenset(self._safe(wave, see.to_come.keys() - {node})))
        allowed = min(_TWICE_IN_A_WAVE * self._work, _TWICE * self._work - self._twice)
        allowed = max(allowed, self._may_move_twice(before)) if thrifty else math.inf
        while self._may_move_twice(wave) <= allowed:
            rooms, left = see.emptied(before.rooms, [node], see.closed_in(wave))
            wanted = [(room, work) for room, some in zip(rooms, left, strict=True) for work in some]
            # Any host tells the price, and choosing a good one takes much longer.
            any_host = {*islice((node for each in wanted for node in self._with_room(wave, *each)), 1)}
            if self._may_move_twice(replace(wave, hosts=wave.hosts | any_host)) > allowed:
                break
            if not (host := next(filter(None, (self._host_for(wave, *each) for each in wanted)), None)):
                return replace(
                    wave, rooms=rooms, left=[a + b for a, b in zip(before.left, left, strict=True)]
                )
            wave = replace(wave, hosts=wave.hosts | {host})
        return None

    def _may_move_twice(self, wave: Wave) -> int:
        stakes, hosts = self._see.stakes, wave.hosts
        services = (key for key in wave.sure if stakes[key].job.Type == "service") if hosts else ()
        return sum(
            wave.sure[key] for key in services if not hosts.isdisjoint(self._see.suited(stakes[key].work))
        )

    def _with_room(self, wave: Wave, room: Room, work: Work) -> Iterator[str]:
        closed, suited = self._see.to_come.keys() - wave.hosts - {*wave.nodes}, self._see.suited(work)
        return (node for node in self._order if node in closed and node in suited and room.fits(work, node))

    def _host_for(self, wave: Wave, room: Room, work: Work) -> str | None:
        """One that has little in common with the wave, so that it will not have many of one group."""
        hosts = islice(self._safe(wave, self._with_room(wave, room, work)), _COMPARED)
        return min(hosts, key=lambda host: len(wave.sure.keys() & self._see.groups_on(host)), default=None)

    def _safe(self, wave: Wave, hosts: Iterable[str]) -> Iterator[str]:
        return (host for host in hosts if self._could_host(wave, host, wave.groups))

    def _could_host(self, wave: Wave, host: str, keys: Iterable[GroupKey]) -> bool:
        """Whatever lands on it, it can be drained when its turn comes."""
        for key, most in self._see.landings(wave, host, keys):
            stake = self._see.slowest[key]
            if most > 1 and stake.obstacles(Part(most)):
                self.feared |= set() if stake.obstacles(Part(1)) else {key}
                return False
        return True

    def _obstacles(self, wave: Wave, node: str) -> list[Obstacle]:
        return self._see.obstacles(wave, self._see.groups_on(node))

    def _is_sound(self, wave: Wave, node: str, before: Wave) -> bool:
        """Whether the node, which has just joined, does no harm that it would not do by itself."""
        see, keys = self._see, self._see.groups_on(node)
        if self._obstacles(wave, node) or not all(self._could_host(wave, host, keys) for host in wave.hosts):
            return False
        if not before.nodes:
            return True
        # What waits for its node waits for the whole wave.
        stranded, earlier = _worst(wave.left), _worst(before.left)
        waiting = [key for key in wave.sure if see.stakes[key].job.on_every_node]
        if see.obstacles(wave, [*waiting, *(work.key for work in stranded)], slowest=True):
            return False
        return stranded == earlier or stranded <= earlier + _worst(self._only(node).left)

    def _with_room_for_runs(self, wave: Wave) -> Wave:
        """A periodic job keeps a node to run on."""
        see = self._see
        for work in see.idle:
            nodes = see.suited(work) - see.closed_in(wave)
            if not any(wave.rooms[0].fits(work, node) for node in nodes):
                wave = replace(
                    wave, hosts=wave.hosts | {*filter(None, [self._host_for(wave, wave.rooms[0], work)])}
                )
        return wave

    def _in_any_order(self, wave: Wave) -> Wave | None:
        """It was filled node by node, but its work moves all at once. So it needs some room to spare."""
        see = self._see
        rooms, left = see.emptied(see.empty_wave().rooms, wave.nodes, see.closed_in(wave))
        shuffled, worse = replace(wave, rooms=rooms, left=left), _worst(left) - _worst(wave.left)
        wanted = chain(
            ((r, work) for r, some in zip(rooms, left, strict=True) for work in some & worse),
            see.tight(shuffled),
        )
        if not (first := next(wanted, None)):
            return shuffled
        if (worse or wave.hosts) and (host := self._host_for(wave, *first)):
            wider = replace(wave, hosts=wave.hosts | {host})
            if not wave.nodes[1:] or self._may_move_twice(wider) == self._may_move_twice(wave):
                return self._in_any_order(wider)
        return None if wave.nodes[1:] else wave

    def as_draft(self, waves: list[tuple[Wave, set[str]]], blocked: Blocked) -> Draft:
        """A node is closed only once some wave's work could go there."""
        case, nodes = self._case, self._see.cluster.nodes
        to_come = {node for node in self._order if nodes[node].SchedulingEligibility == "eligible"}
        closed, waiting, steps = set[str](), set[str](), list[Step]()
        next_hosts = [*(wave.hosts for wave, _ in waves[1:]), frozenset()]
        forgets = hazards.has(case.snapshot.nomad_version, hazards.LOSES_SYSTEM_JOBS)
        for (wave, suited), hosts in zip(waves, next_hosts, strict=False):
            close = (to_come & {*wave.nodes, *suited}) - wave.hosts - closed
            to_come -= {*wave.nodes}
            closed = (closed | close) & to_come
            back = {node for node in wave.nodes if case.returns(nodes[node])}
            reopen = back | (closed & hosts)
            closed -= hosts
            waiting |= to_come - closed
            works = (work for node in back for work in case.cluster.start.on(node)) if forgets else ()
            own, close_in_order, reopen_in_order = (
                [node for node in case.nodes if node.ID in some] for some in ({*wave.nodes}, close, reopen)
            )
            steps.append(
                Step(
                    add=[
                        *(() if steps else case.added),
                        *(case.successors[n.ID] for n in own if case.renews),
                    ],
                    close=close_in_order,
                    nodes=own,
                    reopen=reopen_in_order,
                    evaluate=sorted({work.job.key for work in works if work.job.Type == "system"}),
                )
            )
        return Draft(
            steps=steps,
            blocked=blocked,
            stakes=self._see.slowest,
            stranded={work.key for wave, _ in waves for work in _worst(wave.left)},
            open_while_waiting=waiting,
            at_worst=self._at_worst,
        )


def _worst(left: list[Counter[Work]]) -> Counter[Work]:
    worst = Counter[Work]()
    for some in left:
        worst |= some
    return worst
