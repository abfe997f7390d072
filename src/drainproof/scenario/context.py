"""What the handles of one scenario share."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import Any, Literal

import msgspec

from drainproof.backends.base import Backend, Capability
from drainproof.backends.local.consul import Consul
from drainproof.backends.settings import Settings
from drainproof.errors import BadInput, DrainproofError, Inconclusive, NomadError, unknown
from drainproof.history import actions, journal
from drainproof.history.file import History
from drainproof.history.records import (
    Action,
    Allocation,
    Answer,
    End,
    Fault,
    FaultName,
    Header,
    JobKey,
    NodeState,
    Record,
    TaskNote,
)
from drainproof.history.timeline import Timeline
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.command_line.cli import Command, CommandResult
from drainproof.nomad.command_line.cli_intent import is_discreet
from drainproof.nomad.recording.catalogue import CatalogueFollower
from drainproof.nomad.recording.recorder import Recorder
from drainproof.scenario.interference import Interference
from drainproof.scenario.waits import wait_for
from drainproof.support import redaction
from drainproof.support.builds import Build

Via = Literal["api", "cli"]

BY_TWIST = ContextVar("by_twist", default=False)  # who calls: a twist, or else the scenario
_IN_A_STEP = ContextVar("in_a_step", default=False)  # it waits only for the answer to its own request
_NO_TWIST = Interference()

_CRASH_CHECK = 1.0
_LONGEST_ANSWER = 16 * 1024


class Context:
    def __init__(
        self, backend: Backend, recorder: Recorder, header: Header, build: Build, settings: Settings
    ) -> None:
        self.settings = settings
        self.build = build  # under test; in an upgrade, the agents start on another
        self.backend = backend
        self.api = Api(Transport(self._locate))
        self.recorder = recorder
        self.header = header
        self.cleanup = ExitStack()
        self.sources: list[Callable[[], Sequence[Record]]] = [self._task_notes]  # beside the recorder
        self.sources.append(backend.watch_processes())
        self.disturbed = False  # until then, a time-out means that the set-up failed
        self.jobs_with_logs: set[str] = set()
        self.callers: Counter[str] = Counter()  # so that each gets a name of its own
        self.jobs: dict[JobKey, Any] = {}  # the scenario's own `Job` handles,
        self.twists_jobs: set[JobKey] = set()  # and those that it knows nothing of
        self.commands: list[Command] = []
        self.interference = _NO_TWIST
        self.servers_added = False  # by a twist
        self._thread = threading.current_thread()
        self._checked_at = 0.0
        self._namespaces = {"default"}
        self._journals: dict[str, str] = {}
        self._catalogue: CatalogueFollower | None = None

    @property
    def twist(self) -> Interference:
        """There is none for a twist's own steps, nor for a thread that only watches."""
        by_scenario = not BY_TWIST.get() and threading.current_thread() is self._thread
        return self.interference if by_scenario else _NO_TWIST

    def _locate(self) -> Endpoint:
        self.twist.before_step()
        return self.backend.endpoint()

    def follow_consul(self, consul: Consul) -> None:
        self._catalogue = CatalogueFollower(consul.endpoint(), self.recorder)
        self.cleanup.callback(self._catalogue.stop)

    def act(self, asked: actions.AnyAsked) -> None:
        self.twist.before_step()
        try:  # a value of the wrong type would leave a history that cannot be opened
            asked = msgspec.convert(msgspec.to_builtins(asked, enc_hook=str), type(asked), strict=False)
        except msgspec.ValidationError as error:
            raise BadInput(f"cannot {asked.name} {asked.target}: {error}") from None
        self.recorder.add(Action(at=time.time(), asked=asked))

    def refused(self) -> None:
        """The latest action has failed, so no event is owed for it."""
        self.act(actions.Refused(self.recorder.all(Action)[-1].target))

    def fault(self, name: FaultName, agent: str | None = None, detail: str = "") -> None:
        self.twist.before_step()
        self.disturbed = True
        self.recorder.add(Fault(at=time.time(), name=name, agent=agent, detail=detail))

    def spawn(
        self, arguments: Sequence[str], *, agent: str | None = None, token: str | None = None
    ) -> Command:
        self.backend.permit(arguments)
        variables = self.backend.endpoint(agent).variables()
        if token is not None:
            variables["NOMAD_TOKEN"] = redaction.protect(token)

        def note(result: CommandResult) -> None:
            text = result.output[:_LONGEST_ANSWER] if is_discreet(arguments) else ""
            self.recorder.add(Answer(at=time.time(), arguments=words, status=result.exit_code, text=text))

        words = tuple(map(str, arguments))
        command = Command(self.backend.build.path, arguments, variables, on_end=note)
        self.cleanup.callback(command.abandon)
        self.commands.append(command)
        return command

    def change_node(
        self, node_id: str, via: Via, token: str | None, call: Callable[[Api], int], arguments: Sequence[str]
    ) -> None:
        """Makes the same change through the API or the CLI, and returns once it has been recorded."""
        if via not in ("api", "cli"):
            self.refused()
            raise BadInput(unknown("value for `via`", str(via), ("api", "cli")))
        index = 0
        try:
            if via == "cli":
                self.spawn(arguments, token=token).check()
            else:
                self.backend.permit(arguments)
                index = call(self.api if token is None else self.api.with_token(token))
        except DrainproofError as error:
            if isinstance(error, NomadError) and not error.unreachable:
                self.backend.answered(node_id)
                if error.status:
                    answer = Answer(
                        at=time.time(), arguments=tuple(arguments), status=error.status, via="api"
                    )
                    self.recorder.add(msgspec.structs.replace(answer, text=error.said))
            self.refused()
            raise
        self.backend.answered(node_id)
        if not (index and self.recorder.reaches_soon(node_id, index)):
            self.catch_up_with(node_id)

    def ensure_namespace(self, name: str) -> None:
        if name not in self._namespaces and Capability.OWN_CLUSTER in self.backend.capabilities:
            self._namespaces.add(name)
            self.api.create_namespace(name)
            self.recorder.reconnect()

    def catch_up_with(self, node_id: str) -> None:
        if state := self.api.node(node_id):
            self.await_recorded(f"a change to {state.name}", lambda: not self.recorder.lacks([state]))

    def catch_up(self) -> None:
        """Returns once the recording has reached the state that the API shows now."""
        listed = self.api.allocations()
        self.recorder.learn_versions(listed)
        states: list[NodeState | Allocation] = [*listed]
        states += filter(None, map(self.api.node, list(self.backend.nodes.values())))
        self.await_recorded("Nomad's latest state", lambda: not self.recorder.lacks(states))
        if self._catalogue and self.backend.consul:
            for agent in self.backend.consul.unasked_exits():
                self.recorder.note_gap(f"{agent} has exited, so the catalogue may be behind")
            self._catalogue.catch_up()

    def await_recorded(self, what: str, recorded: Callable[[], object]) -> None:
        step = _IN_A_STEP.set(True)
        try:
            wait_for(what, lambda: recorded() or None, 20, seen=str)
        except AssertionError:
            self.recorder.note_gap(f"{what} never came through the event stream")
            raise Inconclusive(f"the history has a gap: {what} never came through the event stream") from None
        finally:
            _IN_A_STEP.reset(step)

    def pause(self, seconds: float) -> None:
        """Sleeps until the next event at the latest. Raises if no wait can succeed any more."""
        twist = _NO_TWIST if _IN_A_STEP.get() else self.twist
        twist.while_waiting()
        self.recorder.changed.wait(seconds)
        self.recorder.changed.clear()
        twist.while_waiting()
        if self.recorder.gap:
            raise Inconclusive(f"the history has a gap: {self.recorder.gap.reason}")
        if time.monotonic() - self._checked_at > _CRASH_CHECK and not self.twist.running:
            self._checked_at = time.monotonic()
            for note in self.backend.unasked_exits():
                raise Inconclusive(f"{note.agent} is gone: {note.text}")

    def conclude(self, error: BaseException | None) -> BaseException | None:
        """Lets the twist come to its end. Returns what has ended the scenario, with or without it."""
        error = self.twist.conclude(error)
        self.interference = _NO_TWIST
        return error

    def history(self, end: End, extra: Sequence[Record] = ()) -> History:
        records = [
            *self.recorder.records(),
            *(record for source in self.sources for record in source()),
            *extra,
        ]
        so_far = (record for record in records if record.at <= end.at)
        return History(self.header, sorted(so_far, key=lambda record: record.at), end)

    def timeline(self) -> Timeline:
        return Timeline(self.history(End(at=time.time(), how="finished")))

    def save_journals(self) -> None:
        """Where tasks write into their allocation's folder: reads that while it is still there."""
        if self.backend.journal() is None:
            api = self.api.impatient()
            for allocation in self.recorder.latest(Allocation).values():
                if allocation.tasks and allocation.status not in ("lost", "unknown"):
                    with suppress(NomadError):
                        text = api.read_file(allocation, journal.PATH_IN_ALLOCATION)
                        self._journals[allocation.id] = text.decode(errors="replace")

    def _task_notes(self) -> list[TaskNote]:
        self.save_journals()
        texts = [self.backend.journal() or "", *self._journals.values()]
        return [note for text in texts for note in journal.notes(text)]
