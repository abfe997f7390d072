"""The six core cases the usual way: in series, on one cluster, with the timers of Nomad's own e2e suite.

Those are the default `min_healthy_time` of 10 s, 30 s in the Deadline and Force job, a `kill_timeout`
of 30 s, a deadline of 1 s, and a poll every 500 ms. No case sleeps, and none waits for more than
it checks.
"""

import argparse
import time
from contextlib import suppress
from pathlib import Path

from drainproof import NomadError
from drainproof.backends.local.backend import LocalBackend
from drainproof.backends.profile import Profile
from drainproof.nomad.builds import build
from drainproof.nomad.command_line.cli import Command
from drainproof.nomad.command_line.jobspec import JobSpec

JOB = Path(__file__).with_name("baseline.nomad.hcl")
POLL = 0.5
TIMEOUT = 120


def until(check):
    give_up = time.monotonic() + TIMEOUT
    while not (result := check()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"waited {TIMEOUT} s for {check.__qualname__}")
        time.sleep(POLL)
    return result


class SharedCluster:
    def __init__(self, backend):
        self.backend, self.api, self.jobs = backend, backend.api, []

    def run(self, name, expect=1, **variables):
        spec = JobSpec.parse(self.backend.build.path, JOB, variables)
        spec.rename(name)
        self.api.register(spec)
        self.jobs.append(name)
        return until(lambda: len(found := self.running(name)) == expect and found)

    def running(self, job):
        return [a for a in self.api.allocations() if a.job_id == job and a.status == "running"]

    def drain(self, node_id, *flags):
        arguments = ["node", "drain", "-yes", *flags, node_id]
        Command(self.backend.build.path, arguments, self.backend.endpoint().variables()).check()

    def evacuate(self, old, *flags):
        """Drains the nodes of these allocations, and returns their running replacements."""
        nodes = {allocation.node_id for allocation in old}
        for node_id in nodes:
            self.drain(node_id, "-enable", "-detach", *flags)

        def moved():
            new = self.running(old[0].job_id)
            return len(new) == len(old) and not nodes & {a.node_id for a in new} and new

        return until(moved)

    def writers(self, allocation):
        with suppress(NomadError):
            return self.api.read_file(allocation, "alloc/data/writers").decode().split()
        return []

    def reset(self):
        while self.jobs:
            self.api.deregister(self.jobs.pop(), "default", purge=True)
        for node_id in self.backend.nodes.values():
            self.api.cancel_drain(node_id, keep_ineligible=False)
            self.api.set_eligible(node_id, True)


def ignore_system(cluster):
    system = cluster.run("system", expect=len(cluster.backend.nodes), type="system")
    cluster.evacuate(cluster.run("beside-system"), "-ignore-system")
    assert {a.id for a in cluster.running("system")} == {a.id for a in system}


def ephemeral_migrate(cluster):
    (old,) = cluster.run("stateful", migrate_disk=True)
    until(lambda: cluster.writers(old))
    (new,) = cluster.evacuate([old])
    until(lambda: cluster.writers(new) == [old.id, new.id])


def keep_ineligible(cluster):
    node_id = next(iter(cluster.backend.nodes.values()))
    cluster.drain(node_id, "-enable", "-detach")
    cluster.drain(node_id, "-disable", "-keep-ineligible")
    assert not cluster.api.node(node_id).eligible


def kill_timeout(cluster):
    (old,) = cluster.run("stubborn", kill_timeout="30s", on_signal=":")
    began = time.monotonic()
    cluster.evacuate([old])
    until(lambda: cluster.api.node(old.node_id).drain is None)
    assert time.monotonic() - began >= 30


def deadline(cluster):
    cluster.evacuate(cluster.run("deadline", expect=2, count=2, min_healthy_time="30s"), "-deadline=1s")


def force(cluster):
    cluster.evacuate(cluster.run("force", expect=2, count=2, min_healthy_time="30s"), "-force")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nomad", default=build.PINNED, metavar="VERSION|PATH")
    backend = LocalBackend(build.resolve(parser.parse_args().nomad), Profile(clients=3))
    try:
        backend.start(TIMEOUT)
        cluster = SharedCluster(backend)
        for case in ignore_system, ephemeral_migrate, keep_ineligible, kill_timeout, deadline, force:
            began = time.monotonic()
            case(cluster)
            cluster.reset()
            print(f"  {case.__name__:<18}{time.monotonic() - began:5.1f} s", flush=True)
    finally:
        backend.close(keep=False)


if __name__ == "__main__":
    main()
