"""A stub server for a large fleet, made of the replies of a small real cluster with a stuck drain."""

import json
import tempfile
import threading
import time
import uuid
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from drainproof import eventually
from drainproof.backends.settings import Settings
from drainproof.nomad.builds import build
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs

FIRST_INDEX = 1000  # beyond any in the recording


def record():
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial("record", Settings(), build.resolve(build.PINNED), Needs(clients=1), Path(folder))
        with closing(trial):
            cluster = trial.start()
            (node,), job = cluster.nodes, cluster.run("service", count=2)
            job.wait_healthy()
            node.drain()
            eventually(lambda: job.blocked() and len(job.running()) == 1)
            (left,) = job.running()
            return {
                "members": cluster.read("agent/members"),
                "node": cluster.read(f"node/{node.id}"),
                "listed node": cluster.read("nodes")[0],
                "job": cluster.read(f"job/{job.id}"),
                "evaluations": cluster.read(f"job/{job.id}/evaluations"),
                "allocation": cluster.read(f"allocation/{left.id}"),
                "resources": cluster.read(f"allocation/{left.id}")["AllocatedResources"],
                "listed allocation": next(a for a in cluster.read("allocations") if a["ID"] == left.id),
            }


def _id(kind, number):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind}{number}"))


class Fleet:
    """As many jobs as nodes. Each runs on `density` nodes, and lacks one allocation. `node-0` drains."""

    def __init__(self, recorded, nodes, density, events=0):
        self.recorded, self.size, self.density, self.events = recorded, nodes, density, events
        self.requests, self.streamed = 0, threading.Event()
        self._numbers = {_id("node", n): n for n in range(nodes)}

    def node(self, n, form="node"):
        node = self.recorded[form] | {"ID": _id("node", n), "Name": f"node-{n}"}
        idle = {"Drain": False, "DrainStrategy": None, "LastDrain": None, "SchedulingEligibility": "eligible"}
        return node | idle if n else node

    def job(self, j):
        job = self.recorded["job"]
        return job | {"ID": f"job-{j}", "TaskGroups": [job["TaskGroups"][0] | {"Count": self.density + 1}]}

    def allocation(self, j, slot, form="allocation"):
        own = {"ID": _id(f"job-{j}/", slot), "JobID": f"job-{j}", "Name": f"job-{j}.app[{slot}]"}
        own |= {"NodeID": _id("node", (j + slot) % self.size)}
        return self.recorded[form] | own | ({"Job": self.job(j)} if form == "allocation" else {})

    def reply(self, *path):
        slots = range(self.density)
        match path:
            case ["status", "leader"]:
                return "127.0.0.1:4647"
            case ["agent", "members"]:
                return self.recorded["members"]
            case ["nodes"]:
                return [self.node(n, "listed node") for n in range(self.size)]
            case ["node", node]:
                return self.node(self._numbers[node])
            case ["node", node, "allocations"]:
                return [self.allocation((self._numbers[node] - slot) % self.size, slot) for slot in slots]
            case ["job", job, *part] if job.startswith("job-"):
                if part == ["allocations"]:
                    return [self.allocation(int(job[4:]), slot, "listed allocation") for slot in slots]
                return self.recorded["evaluations"] if part else self.job(int(job[4:]))
            case ["evaluations" | "allocations"]:
                return []
        return None

    def frames(self, after):
        """Allocations start, run, are stopped and end. Every other one is of a job on the draining node."""
        steps = ("run", "pending"), ("run", "running"), ("stop", "running"), ("stop", "complete")
        for number in range(max(after - FIRST_INDEX, 0), self.events):
            (desired, status), index = steps[number % 4], FIRST_INDEX + number
            job = number // 8 if number // 4 % 2 else -(number // 8 % self.density)
            state = self.allocation(job % self.size, self.density) | {
                "ID": _id("passing", number // 4),
                "Job": None,
                "DesiredStatus": desired,
                "ClientStatus": status,
                "ModifyIndex": index,
                "ModifyTime": time.time_ns(),
            }
            yield {"Index": index, "Events": [{"Index": index, "Payload": {"Allocation": state}}]}
        self.streamed.set()


class SteadyFleet(Fleet):
    """Nothing drains, and every job is whole."""

    def node(self, n, form="node"):
        return super().node(1, form) | {"ID": _id("node", n), "Name": f"node-{n}"}

    def job(self, j):
        job = super().job(j)
        return job | {"TaskGroups": [job["TaskGroups"][0] | {"Count": self.density}]}

    def reply(self, *path):
        match path:
            case ["allocations"]:
                extra = {"TaskStates": None, "AllocatedResources": self.recorded["resources"]}
                every = ((j, slot) for j in range(self.size) for slot in range(self.density))
                return [self.allocation(*each, "listed allocation") | extra for each in every]
            case ["deployments"]:
                return []
            case ["client", "stats"]:
                return {}
        return super().reply(*path)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fleet, url = self.server.fleet, urlsplit(self.path)
        fleet.requests += 1
        if url.path == "/v1/event/stream":
            return self._stream(fleet.frames(int(parse_qs(url.query)["index"][0])))
        reply = fleet.reply(*url.path.split("/")[2:])
        self.send_response(404 if reply is None else 200)
        self.send_header("X-Nomad-Index", str(FIRST_INDEX - 1))
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())
        return None

    def _stream(self, frames):
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"{}\n")
            for frame in frames:
                self.wfile.write(json.dumps(frame).encode() + b"\n")
            self.rfile.read()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(fleet):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.fleet = fleet
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()
