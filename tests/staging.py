"""A real cluster for the tests to attach to, with an operator's view of it."""

import os
import subprocess
import sys
from contextlib import contextmanager

from drainproof import eventually
from drainproof.backends.attached.attachment import POLICY
from drainproof.backends.local.backend import LocalBackend
from drainproof.backends.profile import Profile
from drainproof.nomad.api.acl_api import AclApi
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.nomad.visiting.inventory import Inventory
from drainproof.support import places

SMALLEST_POLICY = POLICY.read_text()


class Staging:
    def __init__(self, backend):
        self.backend, self.api = backend, backend.api
        self.address = backend.endpoint().address
        self.ids = backend.nodes
        self.inventory = Inventory(self.api.http)

    def token(self, rules=SMALLEST_POLICY):
        return AclApi(self.api.http).create_token(rules).secret

    def environment(self, rules=SMALLEST_POLICY):
        variables = self.backend.endpoint().variables()
        del variables["NOMAD_ADDR"]
        return variables | {"NOMAD_TOKEN": self.token(rules)}

    def attach(self, names):
        return ["--attach", self.address, "--drain-nodes", f"name={names}", "-n0"]

    def node(self, name):
        return self.api.node(self.ids[name])

    def work_on(self, name):
        return [work.allocation for work in self.inventory.work_on(self.ids[name])]

    def jobs(self):
        return sorted(job["ID"] for job in self.api.http.get("jobs", namespace="*"))

    def run_stranger(self, name, namespace="default", job="service", **variables):
        """Someone else's job, on that node. Returns its allocation."""
        if namespace != "default":
            self.api.create_namespace(namespace)
        spec = JobSpec.parse(self.backend.build.path, places.JOBS / f"{job}.nomad.hcl", variables)
        spec.rename("stranger")
        spec.move_to(datacenters=["dc1"], namespace=namespace)
        spec.confine_to([self.ids[name]])
        spec.disable_logs()
        self.api.register(spec)
        (allocation,) = eventually(
            lambda: [a for a in self.work_on(name) if (a.job_id, a.status) == ("stranger", "running")]
        )
        return allocation


@contextmanager
def staging(nomad, clients, secure=True, **settings):
    backend = LocalBackend(nomad, Profile(clients=clients, acl=secure, tls=secure, **settings))
    try:
        backend.start(120)
        yield Staging(backend)
    finally:
        backend.close(keep=False)


@contextmanager
def running(folder, *arguments, env=None):
    """`drainproof run` in the background. It is killed at the end of the block."""
    command = [sys.executable, "-P", "-m", "drainproof", "run", *map(str, arguments)]
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **(env or {})}, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def await_file(process, path):
    def written():
        if process.poll() is not None:
            raise RuntimeError((path.parent / "output").read_text())
        return path.exists()

    eventually(written, timeout=180)


def assert_nowhere(secret, folder, output):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    assert secret not in output
    assert [path for path in files if secret.encode() in path.read_bytes()] == []
