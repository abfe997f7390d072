"""Follows Nomad's event stream through every reconnection, and says where events may be missing or late."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from drainproof.errors import NomadError
from drainproof.history.records import Event, Stall
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport, when_not_busy
from drainproof.nomad.recording.stream import TOPICS, EventStream, Frame

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_TICK, _STALL = 0.2, 0.5


class Skip(NamedTuple):
    """Some events may be missing."""

    reason: str
    resumed_at: int | None  # the index at which they go on, if they do


News = list[Event] | Skip | Stall


class Follower:
    """Its own threads `tell` the events after `index`, a frame at a time, and every skip and stall."""

    def __init__(
        self,
        locate: Callable[[], Endpoint],
        index: int,
        tell: Callable[[News], None],
        topics: Sequence[str] = TOPICS,
    ) -> None:
        self.broken = ""  # why there is no stream at the moment
        self._locate, self._tell, self._topics = locate, tell, topics
        self._baseline = self._index = index  # of the newest frame,
        self._frames_at_index = 0  # and how many frames had it
        self._at = 0.0
        self._stopping = threading.Event()
        self._stream = when_not_busy(lambda: EventStream(locate(), index, topics))
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        self._thread.start()
        threading.Thread(target=self._note_stalls, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self.reconnect()
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout=1)

    def reconnect(self) -> None:
        """For when the server we follow may hang, or a new namespace would be missed."""
        self._stream.interrupt()

    def _note_stalls(self) -> None:
        """Notes when this process was starved, so that lateness is not blamed on Nomad."""
        before = time.time()
        while not self._stopping.wait(_TICK):
            now = time.time()
            if (lost := now - before - _TICK) > _STALL:
                self._tell(Stall(at=now, seconds=round(lost, 3)))
            before = now

    def _follow(self) -> None:
        try:
            while not self._stopping.is_set():
                self._read(self._stream)
                self._resume()
        except Exception as error:  # a follower that dies in silence would turn every rule green
            self._tell(Skip(f"the event stream could not be read: {error!r}", None))

    def _resume(self) -> None:
        pause = _FIRST_PAUSE
        while not self._stopping.is_set():
            try:
                endpoint = self._locate()
                _require_caught_up(endpoint)
                self._stream = EventStream(endpoint, self._index, self._topics)
            except NomadError as error:
                self.broken = str(error)
                pause = min(2 * pause, _LONGEST_PAUSE) if error.status in (403, 429) else _FIRST_PAUSE
                self._stopping.wait(pause)
            else:
                self.broken = ""
                if self._stopping.is_set() or self._locate() != endpoint:
                    self._stream.interrupt()
                return

    def _read(self, stream: EventStream) -> None:
        # On resuming, the frames we last saw must come again: that proves that none was evicted.
        owed = self._frames_at_index
        for at, frame in stream:
            if frame.index < self._index:
                continue
            if owed and frame.index > self._index:
                owed = 0
                reason = f"the event stream resumed at index {frame.index}, not at {self._index}"
                self._tell(Skip(reason, frame.index))
            if owed:
                owed -= 1
            elif not self._stopping.is_set():
                self._pass_on(frame, at)

    def _pass_on(self, frame: Frame, at: float) -> None:
        self._frames_at_index = self._frames_at_index + 1 if frame.index == self._index else 1
        self._index = frame.index
        self._at = max(round(at, 6), round(self._at + 1e-5, 6))
        if frame.index > self._baseline:
            self._tell(frame.events(self._at))


def _require_caught_up(endpoint: Endpoint) -> None:
    """A stream covers only the namespaces that its server knows, and a new server learns them late."""
    http = Transport(lambda: endpoint, patience=0)
    own, leaders = (http.listing("namespaces", **how)[1] for how in ({"stale": "true"}, {}))
    if own < leaders:
        raise NomadError("the server has yet to catch up with its leader")
