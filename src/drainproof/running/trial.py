"""One scenario on one cluster, from starting the agents to the saved history. It knows no pytest."""

import time
import traceback
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from drainproof.backends.settings import Settings
from drainproof.errors import (
    BadInput,
    BrokenPromise,
    DrainproofError,
    Inconclusive,
    NomadError,
    Unsupported,
    WaitTimeout,
)
from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.records import End, Event, Header, JobState, NodeState
from drainproof.model.timers import MAX_KILL_TIMEOUT
from drainproof.nomad.builds import agent_log
from drainproof.nomad.recording.recorder import Recorder
from drainproof.running import inspection
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.context import Context
from drainproof.scenario.needs import Needs
from drainproof.scenario.waits import PACE, Pace
from drainproof.support import durations, files, redaction
from drainproof.support.builds import Build
from drainproof.twisting.director import Director
from drainproof.twisting.twist import Timed

START_TIMEOUT = 60.0


class Trial:
    """Call `start`, run the scenario, call `finish`, and in any case `close`.

    The agents start on `first_build` if it is given, as for an upgrade. It runs under the `twist`, if any.
    The files that the scenario names are looked for in `home` first.
    """

    def __init__(
        self,
        scenario: str,
        settings: Settings,
        build: Build,
        needs: Needs,
        folder: Path,
        first_build: Build | None = None,
        twist: Timed | None = None,
        home: Path = Path(),
    ) -> None:
        self.folder = folder
        self.history: History | None = None
        self.unsaved = ""  # why the artifacts could not be written
        self._scenario, self._settings, self._build, self._needs = scenario, settings, build, needs
        self._twist, self._shape = twist, needs.shape(settings.profile, home)
        self._home = home
        twists_needs = twist.twist.needs if twist else Needs()
        self._backend = settings.make_backend(first_build or build, twists_needs.shape(self._shape))
        for wanted in needs, twists_needs:
            wanted.check(self._backend, (first_build or build).version)
        self._recorder = Recorder(self._backend.endpoint, self._is_ours)
        self._began = time.time()
        self._context: Context | None = None
        self._undo = ExitStack()

    def start(self) -> Cluster:
        backend, scale = self._backend, self._settings.time_scale
        self._undo.callback(lambda: backend.close(keep=self.kept))
        backend.start(START_TIMEOUT * scale)
        if self._build.covered:
            self._undo.callback(lambda: None if self.kept else backend.let_agents_exit())
        self._undo.callback(self._recorder.stop)
        self._recorder.start([state for node in backend.nodes.values() if (state := backend.api.node(node))])
        self._context = Context(backend, self._recorder, self._header(), self._build, self._settings)
        self._undo.push(self._context.cleanup)
        if backend.consul:
            self._context.follow_consul(backend.consul)
        self._undo.callback(PACE.set, PACE.get())
        context, cluster = self._context, Cluster(self._context, self._home)
        PACE.set(Pace(scale, context.pause, lambda since: context.twist.time_lost(since)))
        if self._twist:
            context.servers_added = backend.profile.servers > self._shape.servers
            context.interference = director = Director(self._twist, context, cluster)
            director.set_up()
        return cluster

    @property
    def kept(self) -> bool:
        return self._settings.keep and self._context is not None

    def access(self) -> list[str]:
        return self._backend.access() if self._context else []

    def finish(self, error: BaseException | None, location: str = "") -> History:
        """Saves the history and the logs. `error` is what ended the scenario's code, if anything."""
        logs: dict[str, str] = {}
        task_logs: dict[str, str] = {}
        if self._context and not isinstance(error, KeyboardInterrupt):
            error = self._context.conclude(error)
            self._prove_complete(self._context)
            task_logs = inspection.inspect(self._context)
        try:
            logs = self._backend.logs()
            task_logs |= self._backend.consul.logs() if self._backend.consul else {}
            self.history = self._history(self._end(error, location), logs)
        except Inconclusive as doubt:  # whatever kept the agents is gone
            records = sorted(self._recorder.records(), key=lambda record: record.at)
            self.history = History(self._header(), records, self._end(doubt, location))
        try:
            self.history.save(self.folder / file.NAME)
            for name, log in (logs | task_logs).items():
                files.write(self.folder / f"{name}.log", [redaction.scrub_log(log)])
        except BadInput as problem:  # a full disk, say
            self.unsaved = str(problem)
        return self.history

    def _history(self, end: End, logs: dict[str, str]) -> History:
        if not self._context:  # whatever kept the cluster from starting, no drain was tested
            return History(self._header(), [], end)
        notes = [note for name, log in logs.items() for note in agent_log.notes(name, log, self._began)]
        return self._context.history(end, [*notes, *self._backend.unasked_exits()])

    def close(self) -> None:
        with self._undo:
            if self._context and not self.history:
                self.finish(KeyboardInterrupt())

    def _is_ours(self, event: Event) -> bool:
        if isinstance(event, NodeState):
            return self._backend.owns_node(event.id)
        return self._backend.owns_job(
            event.id if isinstance(event, JobState) else getattr(event, "job_id", "")
        )

    def _header(self) -> Header:
        backend = self._backend
        longest_kill = backend.profile.client_config.get("client", {}).get(
            "max_kill_timeout", MAX_KILL_TIMEOUT
        )
        return Header(
            at=self._began,
            version=file.VERSION,
            scenario=self._scenario,
            nomad_version=self._build.version,
            nomad_sha256=self._build.sha256,
            upgraded_from=backend.build.version if backend.build != self._build else "",
            backend=backend.name,
            servers=tuple(backend.servers),
            time_scale=self._settings.time_scale,
            clock_skew=backend.clock_skew,
            max_kill_timeout=durations.seconds(longest_kill),
            foreign_work=backend.foreign_work,
            twist=str(self._twist or ""),
            exercises=tuple(name.lower() for name in self._needs.exercises),
        )

    def _prove_complete(self, context: Context) -> None:
        """The recording must reach the state that the API shows now, or something was missed."""
        with suppress(DrainproofError):  # on a gap, which the recorder has noted
            try:
                context.catch_up()
            except NomadError as error:
                self._recorder.note_gap(f"Nomad's final state could not be read: {error}")

    def _end(self, error: BaseException | None, location: str) -> End:
        now, message = time.time(), redaction.scrub(str(error))
        failed = partial(End, at=now, message=message, location=location)

        def timed_out(name: str, wait: WaitTimeout) -> End:
            drain = {"awaited_drain": wait.awaited_drain, "nothing_left": wait.nothing_left}
            return replace(failed(how="timeout", name=name, waiting_since=wait.since), **drain)

        match error:
            case None:
                return End(at=now, how="finished")
            case Unsupported():
                return End(at=now, how="skipped", message=message)
            case BrokenPromise(__cause__=WaitTimeout() as wait):
                return timed_out(error.name, wait)
            case BrokenPromise():
                return failed(how="assertion", name=error.name)
            case WaitTimeout() if self._context and self._context.disturbed:
                return timed_out(error.name or "wait", error)
            case WaitTimeout():
                message = f"the set-up failed before any drain: {message}"
            case AssertionError():
                return failed(how="assertion")
            case KeyboardInterrupt():
                message = "the run was interrupted"
            case DrainproofError():
                pass
            case _:
                trace = "".join(traceback.format_exception(error, limit=-3))
                message = redaction.scrub(f"the scenario's own code failed:\n{trace}").strip()
                return failed(how="inconclusive", message=message, own_fault=True)
        return failed(how="inconclusive", message=message)
