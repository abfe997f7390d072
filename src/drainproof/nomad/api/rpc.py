"""What clients and schedulers say to a server over its RPC port. HTTP has no way to say these things."""

import socket
import ssl
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import msgpack
import msgspec

from drainproof.errors import NomadError
from drainproof.history.records import Allocation, JobKey, TaskState
from drainproof.nomad.api import shapes
from drainproof.nomad.api.decode import Json

_TLS, _PLAIN_RPC, _RAFT = b"\x04", b"\x01", b"\x02"  # a connection's first byte says what follows
_TIMEOUT_NOW = b"\x03"  # and in Raft, so does a message's
_PATIENCE = 30.0
# Go sends bytes as strings, and they have to return unchanged.
_BYTES_AS_TEXT = {"unicode_errors": "surrogateescape"}


class Report(NamedTuple):
    """What a client says of an allocation."""

    status: str
    tasks: Mapping[str, TaskState]
    healthy: bool | None = None


class Placement(NamedTuple):
    name: str
    group: str
    node_id: str
    share: shapes.Share
    report: Report


class Rpc:
    """Only for a server of our own, on loopback. `tls` presents the certificate of its agents."""

    def __init__(self, port: int, tls: ssl.SSLContext) -> None:
        self._port, self._tls = port, tls
        self._idle: list[ssl.SSLSocket] = []
        self._secrets: dict[str, str] = {}
        self._evaluation: Json = {}

    def register(self, node: shapes.Node) -> None:
        token = self._secrets.get(node.ID, "")  # a new node has none
        secret = self._secrets.setdefault(node.ID, str(uuid.uuid4()))
        whole = msgspec.to_builtins(node) | {
            "SecretID": secret,
            "Status": "ready",
            "SchedulingEligibility": "",
        }
        self._call("Node.Register", Node=whole, AuthToken=token)

    def report(self, node_id: str, reports: Iterable[tuple[Allocation, Report]]) -> int:
        """Returns the Raft index of the change."""
        updates = [{"ID": a.id, "NodeID": node_id, **_client_fields(report)} for a, report in reports]
        return int(self._call("Node.UpdateAlloc", Alloc=updates, AuthToken=self._secrets[node_id])["Index"])

    def take_evaluation(self) -> str:
        """Only the holder of an evaluation may submit plans. Returns its id."""
        taken = self._call("Eval.Dequeue", Schedulers=["batch"], Timeout=10**10, SchedulerVersion=1)
        self._evaluation = {"EvalID": taken["Eval"]["ID"], "Token": taken["Token"]}
        return str(taken["Eval"]["ID"])

    def finish_evaluation(self) -> None:
        self._call("Eval.Ack", **self._evaluation)

    def place(self, key: JobKey, placements: Sequence[Placement]) -> set[str]:
        """Puts a job's allocations where we say. Returns the nodes on which the server found no room."""
        job = self._call("Job.GetJob", JobID=key[1], Namespace=key[0])["Job"]
        by_node: dict[str, list[Json]] = {}
        for placement in placements:
            by_node.setdefault(placement.node_id, []).append(
                {
                    "ID": str(uuid.uuid4()),
                    "EvalID": self._evaluation["EvalID"],
                    "Namespace": key[0],
                    "JobID": key[1],
                    "Name": placement.name,
                    "TaskGroup": placement.group,
                    "NodeID": placement.node_id,
                    "AllocatedResources": msgspec.to_builtins(placement.share),
                    "DesiredStatus": "run",
                    "CreateTime": time.time_ns(),
                    **_client_fields(placement.report),
                }
            )
        held = {"EvalID": self._evaluation["EvalID"], "EvalToken": self._evaluation["Token"]}
        plan = {**held, "Priority": job["Priority"], "Job": job, "NodeAllocation": by_node}
        plan["JobInfo"] = {"Namespace": key[0], "ID": key[1]}  # or 1.11 panics when it refuses the plan
        return by_node.keys() - (self._call("Plan.Submit", Plan=plan)["Result"].get("NodeAllocation") or {})

    def call_election(self, before: float) -> None:
        """As a leader does to its heir. It would unseat a leader, so it is sent `before` one can be."""
        with suppress(OSError), self._connect(_RAFT) as connection:  # it then elects itself in its own time
            if time.monotonic() < before:
                connection.sendall(_TIMEOUT_NOW + msgpack.packb({"ProtocolVersion": 3}))
                connection.recv(1024)

    def hang_up(self) -> None:
        """For when the server stops. The next call connects again."""
        while self._idle:
            self._idle.pop().close()

    def _call(self, method: str, **arguments: object) -> Any:
        packer = msgpack.Packer(**_BYTES_AS_TEXT)
        # Unless it is "forwarded", the server takes the connection for a client's, and calls back on it.
        request = packer.pack({"ServiceMethod": method, "Seq": 0}) + packer.pack(
            {"Region": "global", "Forwarded": True, **arguments}
        )
        try:
            with self._connection() as connection, connection.makefile("rb", buffering=0) as stream:
                connection.sendall(request)
                replies = msgpack.Unpacker(stream, strict_map_key=False, **_BYTES_AS_TEXT)
                if error := replies.unpack().get("Error"):
                    raise NomadError(f"{method}: Nomad answered: {error}")
                return replies.unpack()
        except (OSError, msgpack.OutOfData) as error:
            raise NomadError(f"{method}: no answer from the server: {error}", unreachable=True) from None

    @contextmanager
    def _connection(self) -> Iterator[ssl.SSLSocket]:
        """It is used again unless the call fails, since a handshake costs more than a call."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect(_PLAIN_RPC)
        with ExitStack() as unless_it_works:
            yield unless_it_works.enter_context(connection)
            unless_it_works.pop_all()
        self._idle.append(connection)

    def _connect(self, kind: bytes) -> ssl.SSLSocket:
        with socket.create_connection(("127.0.0.1", self._port), _PATIENCE) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            plain.sendall(_TLS)
            connection = self._tls.wrap_socket(plain, server_hostname="127.0.0.1")
        connection.sendall(kind)
        return connection


def _client_fields(report: Report) -> Json:
    health = {} if report.healthy is None else {"DeploymentStatus": {"Healthy": report.healthy}}
    failed = report.status == "failed"
    tasks = {
        name: {"State": task.state, "Failed": failed, "Events": _events(task)}
        for name, task in report.tasks.items()
    }
    return {"ClientStatus": report.status, "TaskStates": tasks, **health}


def _events(task: TaskState) -> list[Json]:
    moments = {"Started": task.started_at, "Killing": task.killing_at, "Terminated": task.exited_at}
    return [{"Type": kind, "Time": round(at * 1e9)} for kind, at in moments.items() if at]
