"""Follows Nomad's event stream through every reconnection, and says where events may have been missed."""

import threading
from collections.abc import Callable

from drainproof.errors import NomadError
from drainproof.history.records import Event
from drainproof.nomad.endpoint import Endpoint
from drainproof.nomad.stream import EventStream, Frame
from drainproof.nomad.transport import when_not_busy

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0


class Follower:
    """Its own thread gives `take` the events after `index`, a frame at a time.

    `skipped` gets the reason why some may be missing, and the index at which they go on, if they do.
    """

    def __init__(
        self,
        locate: Callable[[], Endpoint],
        index: int,
        take: Callable[[list[Event]], None],
        skipped: Callable[[str, int | None], None],
    ) -> None:
        self.broken = ""  # why there is no stream at the moment
        self._locate, self._take, self._skipped = locate, take, skipped
        self._baseline = self._index = index  # of the newest frame,
        self._frames_at_index = 0  # and how many frames had it
        self._at = 0.0
        self._stopping = threading.Event()
        self._stream = when_not_busy(lambda: EventStream(locate(), index))
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self.reconnect()
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout=1)

    def reconnect(self) -> None:
        """For when the server we follow may hang, or a new namespace would be missed."""
        self._stream.interrupt()

    def _follow(self) -> None:
        try:
            while not self._stopping.is_set():
                self._read(self._stream)
                self._resume()
        except Exception as error:  # a follower that dies in silence would turn every rule green
            self._skipped(f"the event stream could not be read: {error!r}", None)

    def _resume(self) -> None:
        pause = _FIRST_PAUSE
        while not self._stopping.is_set():
            try:
                endpoint = self._locate()
                self._stream = EventStream(endpoint, self._index)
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
                self._skipped(reason, frame.index)
            if owed:
                owed -= 1
            elif not self._stopping.is_set():
                self._pass_on(frame, at)

    def _pass_on(self, frame: Frame, at: float) -> None:
        self._frames_at_index = self._frames_at_index + 1 if frame.index == self._index else 1
        self._index = frame.index
        self._at = max(round(at, 6), round(self._at + 1e-5, 6))
        if frame.index > self._baseline:
            self._take(frame.events(self._at))
