"""The commands, as a user runs them: arguments and variables in, an exit code and JSON out."""

import json
import os
import select
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from truth import jobspecs
from truth.estate import node_name

VERDICTS = {0: "safe", 1: "unsafe", 3: "inconclusive"}
REHEARSAL_PATIENCE, WHY_PATIENCE = 300, 90


class Rehearsal(Struct, kw_only=True):
    verdict: str  # by its exit code, or "failed"
    answer: dict = {}
    said: str = ""


@dataclass(frozen=True)
class Product:
    """The drainproof that this Python has."""

    python: str = sys.executable

    def policy(self, name):
        code = "from drainproof.support import places; print(places.FIXTURES)"
        fixtures = subprocess.check_output([self.python, "-P", "-c", code], text=True).strip()
        return Path(fixtures, "policies", f"{name}.hcl").read_text()

    def rehearse_live(self, premises):
        source = ["--from", premises.endpoint.address]
        return self._rehearse(premises, "live", source, self._environment(premises, "snapshot"))

    def rehearse_told(self, premises):
        """As an operator who gives the times that no cluster shows. None if the documented guesses hold."""
        if times := [option for job in premises.estate.jobs if job.stays for option in _times(premises, job)]:
            source = ["--from", premises.endpoint.address, *times]
            source += [f"--max-kill-timeout={premises.estate.max_kill_timeout}s"]
            return self._rehearse(premises, "told", source, self._environment(premises, "snapshot"))
        return None

    def rehearse_files(self, premises, nomad):
        estate, folder = premises.estate, premises.folder / "jobs"
        folder.mkdir()
        for spec in premises.specs:
            (folder / f"{spec['Namespace']}.{spec['ID']}.nomad.json").write_text(json.dumps({"Job": spec}))
        (fleet := premises.folder / "fleet.yaml").write_text(json.dumps(jobspecs.fleet(estate)))
        source = [folder, "--fleet", fleet, "--nomad", nomad]
        if estate.files == "with-start-time":
            source += ["--start-time", f"{max(job.prestart + job.boot for job in estate.jobs) + 1}s"]
        return self._rehearse(premises, "files", source, _clean_environment())

    def plan(self, premises):
        """Its verdict is `safe` if every node is in a wave, and `unsafe` if some are blocked."""
        arguments = ["--from", premises.endpoint.address, *_maintenance_terms(premises)]
        arguments += [f"--deadline={premises.estate.deadline}s"]
        return self._run(premises, "plan", ["plan", *arguments], self._environment(premises, "snapshot"))

    def _rehearse(self, premises, name, source, env):
        return self._run(premises, name, ["rehearse", *source, *_terms(premises.estate)], env)

    def _run(self, premises, name, arguments, env):
        arguments = [*arguments, "--json", "--artifacts", premises.folder / name]
        command = [self.python, "-P", "-m", "drainproof", *map(str, arguments)]
        try:
            done = subprocess.run(
                command, env=env, capture_output=True, text=True, timeout=REHEARSAL_PATIENCE, check=False
            )
        except subprocess.TimeoutExpired:
            return Rehearsal(verdict="failed", said=f"no answer in {REHEARSAL_PATIENCE} s")
        crashed = "Traceback (most recent call last)" in done.stderr  # Python's exit code is that of unsafe
        verdict = "failed" if crashed else VERDICTS.get(done.returncode, "failed")
        rehearsal = Rehearsal(verdict=verdict, said=done.stderr)
        with suppress(ValueError):
            rehearsal.answer = json.loads(done.stdout)
        return rehearsal

    @contextmanager
    def why(self, premises):
        """Gives a function from a node's name to the exit code and the output. A crash has no code."""
        with self._asking(premises) as ask:
            yield lambda node: ask("why", node)

    @contextmanager
    def ready(self, premises):
        """The same, from the numbers of nodes."""

        def ready(nodes, force):
            terms = "--force" if force else f"--deadline={premises.estate.deadline}s"
            return ask("ready", *map(node_name, nodes), terms, *_maintenance_terms(premises))

        with self._asking(premises) as ask:
            yield ready

    @contextmanager
    def _asking(self, premises):
        def ask(*words):
            print(json.dumps([*words, "--json"]), file=child.stdin, flush=True)
            if not select.select([child.stdout], [], [], WHY_PATIENCE)[0]:
                raise TimeoutError(f"`{words[0]}` gave no answer in {WHY_PATIENCE} s")
            return json.loads(child.stdout.readline())

        command = [self.python, "-P", Path(__file__).with_name("asker.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self._environment(premises, "live"), **pipes) as child:
            try:
                yield ask
            finally:
                child.kill()

    def _environment(self, premises, policy):
        endpoint = premises.endpoint
        if premises.estate.token != "default":
            endpoint = replace(endpoint, token=premises.token(self.policy(policy)))
        return _clean_environment() | endpoint.variables()


def _clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("NOMAD_", "GITHUB_"))}


def _terms(estate):
    terms = [f"--drain={node_name(number)}" for number in estate.drained]
    terms += ["--force" if estate.force else f"--deadline={estate.deadline}s"]
    terms += (["--ignore-system"] if estate.ignore_system else []) + [f"--max-outage={estate.tolerance}s"]
    if any(job.kind == "batch" for job in estate.jobs):  # nothing in a cluster tells when it will end
        terms += [f"--batch-time={estate.batch_time}s"]
    return terms


def _maintenance_terms(premises):
    estate = premises.estate
    terms = [f"--budgets={premises.folder / 'budgets.yaml'}", f"--downtime={estate.downtime + 1}s"]
    terms += [f"--batch-time={estate.batch_time}s"]
    if estate.times_told:
        terms += [f"--max-kill-timeout={estate.max_kill_timeout}s"]
        for job in filter(lambda job: job.serves, estate.jobs):
            terms += [f"--start-time={job.key}={job.prestart + job.boot + 1.5}s"]
            terms += [f"--stop-time={job.key}:main={job.kill_timeout * job.deaf}s"]
            terms += [f"--stop-time={job.key}:poststop={job.poststop}s"] if job.poststop else []
    return terms


def _times(premises, job):
    if job.kind != "service" or not {*job.starts_on} & {*premises.estate.drained}:
        return
    capped = premises.estate.max_kill_timeout < job.kill_timeout
    if job.deaf != (job.kill_timeout > 5) or (job.deaf and capped):
        yield f"--stop-time={job.key}:main={job.kill_timeout * job.deaf}s"
    if job.poststop > 1:
        yield f"--stop-time={job.key}:poststop={job.poststop}s"
    if job.boot and (job.update_health_check if job.update_parallel else job.health_check) != "checks":
        yield f"--start-time={job.key}={job.prestart + job.boot + 0.5}s"
