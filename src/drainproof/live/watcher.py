"""Follows a live cluster until the named nodes' drains have ended and their work has settled."""

import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from drainproof.budgets import Budgets
from drainproof.errors import Inconclusive, NomadError
from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.records import Allocation, End, Gap, Header, NodeState, Record, Stall
from drainproof.live import loose_ends
from drainproof.live.recording import Recording
from drainproof.model.timers import BATCH
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.recording import clocks
from drainproof.nomad.recording.follower import Follower, News, Skip
from drainproof.nomad.visiting.inventory import Inventory
from drainproof.nomad.visiting.survey import Survey

MAX_RECORDS = 30_000  # in one history. The next one takes over from there.

_BACKLOG = 10_000  # frames
_TICK = 0.2
_QUIET = 2 * BATCH  # longer than the drainer takes to commit
_POLL = 2.0
_COMMITTING = 0.25
_NO_CAP = 1e6


class Watcher:
    """`show` gets each new record, and None whenever there is nothing to do."""

    def __init__(
        self,
        survey: Survey,
        named: Collection[str],
        show: Callable[[Recording, Record | None], None],
        budgets: Budgets,
    ) -> None:
        self.stopping = threading.Event()
        self._survey, self._named, self._show, self._budgets = survey, named, show, budgets
        self._inbox: queue.Queue[News] = queue.Queue(_BACKLOG)
        self._drained: set[str] = set()
        self.blind_spots = survey.blind_spots()
        self._pool = ThreadPoolExecutor(4)
        self._client_clocks: dict[str, Future[clocks.Offset]] = {}
        self._index = survey.index()
        self._follower = Follower(survey.http.locate, self._index, self._inbox.put)

    def histories(self, seconds: float) -> Iterator[History]:
        """One, unless it grows too long or has a gap. They end after `seconds`, or once `stopping` is set."""
        until, told = time.time() + seconds, False
        self._follower.start()
        try:
            while not self.stopping.is_set():
                recording = Recording(self._survey, self._named, self._index, self._budgets)
                try:
                    self._record(recording, until)
                except (NomadError, Inconclusive) as error:
                    recording.records.append(Gap(at=time.time(), reason=str(error)))
                    self.stopping.set()
                if not recording.is_idle or (self.stopping.is_set() and not told):
                    told = True
                    yield self._history(recording)
        finally:
            self.stopping.set()
            self._follower.stop()
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _record(self, recording: Recording, until: float) -> None:
        shown, namespaces = 0, {"default"}
        changed_at = polled_at = time.time()
        most = len(recording.records) + MAX_RECORDS
        while True:
            for record in recording.records[shown:]:
                self._notice(recording, record)
                changed_at = time.time()
            shown = len(recording.records)
            if shown >= most or (shown and isinstance(recording.records[-1], Gap)):
                return None
            if not namespaces >= (seen := {namespace for namespace, _ in recording.jobs}):
                namespaces |= seen
                self._follower.reconnect()  # a stream leaves out the namespaces that are newer than itself
            if time.time() > until:
                self.stopping.set()
            if self.stopping.is_set():
                return self._finish(recording)
            if not self._take(recording, _TICK):
                self._show(recording, None)
            recording.note_checks()
            if (now := time.time()) > polled_at + _POLL and self._inbox.empty() and not self._follower.broken:
                polled_at = now
                recording.note_deletions()
            if now > changed_at + _QUIET and self._inbox.empty() and self._is_over(recording, shown):
                self.stopping.set()

    def _take(self, recording: Recording, patience: float) -> bool:
        try:
            item = self._inbox.get(timeout=patience)
        except queue.Empty:
            return False
        if isinstance(item, Stall):
            recording.records.append(item)
        elif isinstance(item, Skip):
            if item.resumed_at is None or recording.has_missed(item.resumed_at):
                recording.records.append(Gap(at=time.time(), reason=item.reason))
            if item.resumed_at is None:
                self.stopping.set()
        elif item:
            self._index = item[-1].index
            recording.take(item)
        return True

    def _finish(self, recording: Recording) -> None:
        """What has arrived still counts. A stream that is down may be hiding more."""
        shown = len(recording.records)
        for _ in range(self._inbox.qsize()):
            self._take(recording, 0)
        for record in recording.records[shown:]:
            self._notice(recording, record)
        if self._follower.broken:
            raise NomadError(self._follower.broken)
        recording.note_deletions()

    def _notice(self, recording: Recording, record: Record) -> None:
        if isinstance(record, NodeState) and record.drain:
            self._drained.add(record.id)
        if isinstance(record, Allocation) and not record.found and record.node_id not in self._client_clocks:
            inventory = Inventory(Transport(self._survey.http.locate, patience=0, timeout=2))
            read = partial(inventory.client_clock, record.node_id)
            self._client_clocks[record.node_id] = self._pool.submit(clocks.of_ticks, read)
        self._show(recording, record)

    def _is_over(self, recording: Recording, shown: int) -> bool:
        if shown < len(recording.records) or not (self._named and self._drained >= set(self._named)):
            return False
        return not any(loose_ends.under_way(recording, self._named))

    def _history(self, recording: Recording) -> History:
        names = sorted({s.name for s in recording.records if isinstance(s, NodeState) and s.drain})
        title = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        header = Header(
            at=recording.began_at,
            version=file.VERSION,
            scenario=f"watch {title}".strip(),
            nomad_version=self._survey.version,
            backend="watched",
            clock_skew=self._skew(recording),
            max_kill_timeout=_NO_CAP,
            foreign_work=bool(self.blind_spots),
        )
        end = End(at=time.time(), how="finished")
        if self.blind_spots:
            lacks = f"the token may not see every namespace: it lacks {'; '.join(self.blind_spots)}"
            end = End(at=end.at, how="inconclusive", message=lacks)
        elif not names:
            end = End(at=end.at, how="inconclusive", message="no drain was seen")
        history = History(header, sorted(recording.records, key=lambda record: record.at), end)
        if end.how == "finished" and self.stopping.is_set() and (left := self._left_open(recording, history)):
            message = f"the watch ended while {loose_ends.in_words(left)}"
            return replace(history, end=End(at=end.at, how="inconclusive", message=message))
        return history

    def _left_open(self, recording: Recording, history: History) -> list[str]:
        unseen = [recording.nodes[node].name for node in self._named if node not in self._drained]
        drained = self._drained & set(self._named or self._drained)
        return [
            *(f"{name} had not been drained" for name in unseen),
            *loose_ends.under_way(recording, drained),
            *loose_ends.stranded(recording, drained, history),
        ]

    def _skew(self, recording: Recording) -> float:
        """The event that took least long to arrive shows the leader's clock."""
        seen = [r for r in recording.records if isinstance(r, Allocation) and not r.found and r.modified_at]
        offsets = [
            self._client_clocks[node].result()
            for node in {s.node_id for s in seen}
            if node in self._client_clocks
        ]
        if seen:
            leader = max(state.modified_at - state.at for state in seen)
            offsets.append(clocks.Offset(leader, leader + _COMMITTING))
        return clocks.skew(offsets)
